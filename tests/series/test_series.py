import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.client.link import Link
from azsup.report.scales import place_scale, row_scale, value_scale
from azsup.runs import files
from azsup.series.history import History
from azsup.series.series import MOST_BUCKETS, Series
from tests.report.recorded import empty_run, log_metrics

numbers = st.floats(-1e301, 1e301)


def curve_of(values, steps=None, batch=10**9):
    series, steps = Series(), steps or list(range(len(values)))
    for at in range(0, len(values), batch):
        part = slice(at, at + batch)
        series.extend(steps[part], list(range(len(values)))[part], values[part])
    return series.curve()


def test_one_spike_in_a_long_series_survives_in_its_place():
    values = [1.0] * 200_001
    values[150_000], values[50_000] = 9.0, -9.0
    curve = curve_of(values)
    assert len(curve.means) <= MOST_BUCKETS
    [columns] = curve.columns("step", 0, 200_000, 40)
    assert [(at, high) for at, _, high, _ in columns if high != 1] == [(30, 9.0)]
    assert [(at, low) for at, low, _, _ in columns if low != 1] == [(10, -9.0)]
    assert curve.steps[-1] == 200_000


@pytest.mark.parametrize("batch", [7, 1000, 1024])
def test_a_series_is_the_same_however_its_values_arrive(batch):
    values = [math.sin(at) for at in range(5000)]
    whole, pieces = curve_of(values), curve_of(values, batch=batch)
    assert (pieces.steps, pieces.lows, pieces.highs) == (whole.steps, whole.lows, whole.highs)
    assert list(whole.means) == pytest.approx(
        [sum(values[at : at + 8]) / 8 for at in range(0, 5000, 8)]
    )


def test_nan_and_infinity_are_marked_and_leave_the_rest_alone():
    curve = curve_of([1.0, math.nan, "text", None, 10**400, 3, -math.inf])
    assert list(curve.means) == [1.0, 1e301, 3.0]
    assert curve.broken_along("step") == [1, 6]
    assert curve.last == -math.inf


def test_missing_steps_count_up_or_repeat_the_last_one():
    assert list(curve_of([5, 6, 7], [None] * 3, batch=2).steps) == [0, 1, 2]
    assert list(curve_of([5, 6, 7], [10, None, 30], batch=1).steps) == [10, 10, 30]


def test_steps_that_go_back_begin_a_new_stretch():
    curve = curve_of([1, 2, 3, 4, 5], [0, 1, 2, 1, 2])
    assert (curve.stretches("step"), curve.stretches("time")) == ([(0, 3), (3, 5)], [(0, 5)])


def test_smoothing_is_a_moving_average_with_no_pull_towards_zero():
    assert curve_of([4.0, 4.0, 11.0]).smoothed(0.5) == pytest.approx([4, 4, 8])


@given(st.lists(numbers, min_size=1, max_size=4), st.integers(1, 60))
def test_a_scale_holds_any_finite_values_and_labels_them_apart(values, rows):
    for scale in (
        value_scale(values, 5),
        row_scale(values, rows),
        value_scale(values, 5, log=True),
    ):
        assert scale.low < scale.high
        labels = [label for _, label in scale.ticks]
        assert len(set(labels)) == len(labels) >= 2
        assert all(-1e-3 <= position <= 1 + 1e-3 for position, _ in scale.ticks)
        slack = (scale.high - scale.low) * 1e-3
        assert scale.log or scale.low - slack <= min(values) <= max(values) <= scale.high + slack
    assert place_scale(values, 5, is_time=False, growing=True).ticks


def test_ticks_are_round():
    def labels(scale):
        return " ".join(label for _, label in scale.ticks)

    assert labels(value_scale([0.31, 2.9], 6)) == "0.5 1 1.5 2 2.5 3"
    assert labels(value_scale([2e-5, 0.7], 5, log=True)) == "0.0001 0.001 0.01 0.1 1"
    assert labels(place_scale([1, 1e6], 4, False, False)) == "0 500k 1M"
    assert labels(place_scale([0, 5400], 4, True, False)) == "0s 30m 1h 1h30m"


def test_a_history_skips_torn_lines_and_takes_a_last_line_once_it_is_whole(tmp_path):
    folder = empty_run(tmp_path, "r")
    path = folder.reports_dir / "metrics.a.jsonl"
    path.write_text(
        '{"step":1,"time":10,"a":1}\n{"step":2,"ti\n\n[3]\n{"step":3,"time":12,"a":3,"b":1}\n'
        '{"step":4,"time":13,'
    )
    history = History.of_metrics(folder).read_all()
    assert list(history.curve("a").means) == [1, 3]
    with path.open("a") as file:
        file.write('"a":4}\n')
    assert list(history.read_all().curve("a").times) == [0, 2, 3]
    assert history.names() == ["a", "b"]


def test_files_of_several_nodes_are_read_oldest_first(tmp_path):
    folder = empty_run(tmp_path, "r")
    log_metrics(folder, [{"step": 2, "time": 20, "a": 2}], node="a")
    log_metrics(folder, [{"step": 1, "time": 10, "a": 1}], node="b")
    assert list(History.of_metrics(folder).read_all().curve("a").steps) == [1, 2]


def test_a_long_file_is_sketched_at_once_and_then_read_exactly(tmp_path):
    folder = empty_run(tmp_path, "r")
    lines = (f'{{"step":{n},"time":{n}.5,"loss":{9 if n == 777 else 1}}}\n' for n in range(120_000))
    (folder.reports_dir / "metrics.a.jsonl").write_text("".join(lines))
    history = History.of_metrics(folder)
    assert history.read() and history.is_sketch
    assert history.curve("loss").steps[-1] > 115_000
    assert max(history.read_all().curve("loss").highs) == 9
    assert not history.is_sketch


def test_a_long_file_as_the_client_writes_it_is_sketched_and_read_fast(tmp_path, monkeypatch):
    folder = empty_run(tmp_path, "r")
    link = Link(str(folder.path))
    for step in range(100_000):
        link.append("metrics", f'{{"step":{step},"time":{1.7e9 + step},"loss":{step}.5}}')
    monkeypatch.delattr(files, "read_from")  # The slow way.
    history = History.of_metrics(folder)
    history.read()
    assert history.is_sketch and len(history.curve("loss").means) == 200
    assert files.read_slice(folder.report_files("metrics")[0], 0)[0][0]["loss"] == 0.5
    assert history.read_all().curve("loss").last == 99_999.5


def test_a_restart_from_zero_supersedes_a_pass_and_a_return_to_a_checkpoint_does_not():
    steps = [*range(50), *range(30, 80), *range(60)]
    curve = curve_of(list(range(len(steps))), steps)
    assert curve.superseded("step") == {0, 1} and not curve.superseded("time")
    assert not curve_of(list(range(100)), steps[:100]).superseded("step")
    assert curve.means[curve.nearest("step", 10.2)] == 110
    assert curve.means[curve.nearest("step", 70)] == 90 and curve.nearest("step", 500) is None


def test_a_window_cuts_a_line_where_it_crosses_the_edges():
    part = curve_of([0, 10, 30], [0, 10, 20]).within("step", 5, 15)
    assert (part.steps, part.means) == ((5, 10, 15), (5, 10, 20))


@pytest.mark.parametrize("low", [0, 12_345, 19_900])
def test_a_part_of_a_long_history_is_read_again_value_by_value(tmp_path, low):
    folder = empty_run(tmp_path, "r")
    log_metrics(folder, [{"step": n, "time": 5.0 + n, "a": n % 7} for n in range(20_000)])
    history = History.of_metrics(folder).read_all()
    times = history.curve("a").times_of("step", low, low + 99)
    part = history.between(*times, only=["a"]).read_all().curve("a")
    assert history.curve("a").bucket_size == 32 and part.bucket_size == 1
    assert list(part.times) == list(part.steps)
    assert set(range(low, low + 100)) <= set(part.steps) and len(part.steps) < 400

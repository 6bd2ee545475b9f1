import gzip
import math

import pytest

from azsup.runs import files
from azsup.runs.phases import Span
from azsup.series import cache as caching
from azsup.series import history, timeline
from azsup.series.history import History
from azsup.series.series import Series
from azsup.series.timeline import Timeline
from tests.report.recorded import BEGAN, empty_run, log_metrics, recorded_run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_WORTH_SAVING_BYTES", 1000)
    folder = empty_run(tmp_path, "r")
    log(folder, range(3001))
    return folder


def log(folder, steps, shift=0):
    records = [{"step": n, "time": n, "a": math.sin(n) + shift, "b": n} for n in steps]
    log_metrics(folder, [*records, {"step": steps[-1], "time": steps[-1], "b": math.inf}])


def seen(found):
    curves = {name: vars(series.curve()) for name, series in found.read_all().series().items()}
    return str(curves).replace("(", "[").replace(")", "]"), found.began


def uncached(folder, only=None):
    return seen(History(lambda: folder.report_files("metrics"), only))


def test_a_later_look_reads_only_what_is_new_and_sees_the_same(folder, monkeypatch):
    History.of_metrics(folder).read_all()
    size = files.size(folder.report_files("metrics")[0])
    log(folder, range(3001, 5000))
    expected, offsets, read_slice = (
        (uncached(folder), uncached(folder, ["b"])),
        [],
        history.read_slice,
    )
    monkeypatch.setattr(history, "read_slice", lambda *a: offsets.append(a[1]) or read_slice(*a))
    assert seen(History.of_metrics(folder, ["b"])) == expected[1]
    assert seen(History.of_metrics(folder)) == expected[0]
    assert min(offsets) == size
    assert History.of_metrics(folder).read_all().series()["b"].extremes() == (0, math.inf)


@pytest.mark.parametrize("change", ["replaced", "shortened", "torn", "newer", "unwritable"])
def test_a_cache_that_does_not_fit_is_passed_over(folder, cache, change):
    History.of_metrics(folder).read_all()
    [entry], [source] = cache.iterdir(), folder.report_files("metrics")
    if change in ("replaced", "shortened"):
        source.unlink()
        log(folder, range(4000 if change == "replaced" else 2000), shift=change == "replaced")
    elif change == "torn":
        entry.write_bytes(entry.read_bytes()[:-20])
    elif change == "newer":
        entry.write_bytes(gzip.compress(b'{"version": 99, "sources": [], "state": 1}'))
    else:
        entry.unlink()
        cache.rmdir()
        cache.touch()
    assert seen(History.of_metrics(folder)) == uncached(folder)


def test_the_cache_keeps_to_its_size(folder, cache, monkeypatch):
    History.of_metrics(folder, ["a"]).read_all()
    [first] = cache.iterdir()
    monkeypatch.setattr(caching, "_MOST_BYTES", files.size(first) + 10)
    History.of_metrics(folder, ["b"]).read_all()
    assert len(list(cache.iterdir())) == 1 and not first.exists()


def test_a_timeline_comes_back_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_WORTH_SAVING_BYTES", 1000)
    status = recorded_run(tmp_path, "r")
    files.append(status.folder.phases_file, Span("save", BEGAN + 5, BEGAN + 6, depth=1))
    first = Timeline(status.folder).read_all()
    monkeypatch.delattr(timeline, "read_slice")
    later = Timeline(status.folder).read_all()
    assert later.entries() == first.entries()
    assert later.slots(status, 0, 10) == first.slots(status, 0, 10)


def test_what_a_series_stores_changes_only_with_the_cache_s_version():
    keys = "count _size _closed _open _broken _step _last _last_time _infinities _curve"
    assert (caching.VERSION, list(Series().state_dict())) == (2, keys.split())

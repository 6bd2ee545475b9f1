import pytest

from azsup.report.comparison import Comparison, spread
from azsup.series.series import Curve
from tests.report.recorded import recorded_run


def line(steps, values):
    return Curve(steps, steps, values, values, values, last=values[-1])


def test_runs_of_a_group_that_differ_only_in_seed_are_one_experiment(tmp_path):
    def run(name, seed, rate, group):
        grid = {"seed": str(seed), "rate": str(rate)} if group else {}
        return recorded_run(
            tmp_path, name, seed=seed, rate=rate, spec={"group": group, "grid": grid}
        )

    runs = [run("g-1", 1, 1.0, "g"), run("g-2", 2, 1.0, "g"), run("g-3", 1, 2.0, "g")]
    compared = Comparison([*runs, run("alone", 3, 1.0, None)])
    labels = [each.label for each in compared.experiments]
    assert labels == ["seed=1 rate=2.0", "seed=3 rate=1.0", "seed=1,2 rate=1.0 (2 seeds)"]
    assert compared.differences == {"seed": ["1", "3", "1,2"], "rate": ["2.0", "1.0", "1.0"]}


def test_the_spread_is_the_mean_and_range_of_the_runs_that_got_that_far():
    curve = spread([line([0, 10], [0, 10]), line([0, 5, 20], [2, 7, 22])], "step")
    at = list(curve.steps).index(10)
    assert (curve.lows[at], curve.means[at], curve.highs[at]) == pytest.approx((10, 11, 12))
    assert (curve.steps[-1], curve.lows[-1], curve.highs[-1]) == (20, 22, 22)


def test_the_spread_leaves_out_steps_that_a_later_attempt_did_again():
    retried = line([0, 5, 10, 5, 10], [1, 99, 99, 1, 1])
    assert max(spread([retried, line([0, 10], [1, 1])], "step").highs) == 1

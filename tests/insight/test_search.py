import itertools
import math
import random

from hypothesis import given
from hypothesis import strategies as st

from azsup.insight.tune.search import search
from azsup.insight.tune.trials import mean_rate

CHOICES = {"workers": [1, 2, 4, 8], "at_once": [32, 64, 128, 256], "mode": ["a", "b"]}
START = {"workers": 2, "at_once": 64, "mode": "a"}
GRID = [dict(zip(CHOICES, each, strict=True)) for each in itertools.product(*CHOICES.values())]


class Bench:
    def __init__(self, speed, trials):
        self.speed, self.left, self.asked = speed, trials - 1, []

    def measure(self, changes, give_up_below=0.0):
        self.left -= 1
        self.asked.append(changes)
        return self.speed(START | changes)

    def trials_left(self):
        return self.left


def tune(speed, trials=13):
    bench = Bench(speed, trials)
    return search(START, CHOICES, bench, speed(START)), bench


def peaked(seed):
    """Each number has a best value, and falls off on both sides."""
    rng = random.Random(seed)
    peaks = {key: (rng.choice(CHOICES[key]), rng.uniform(0, 0.6)) for key in ("workers", "at_once")}
    mode = rng.uniform(0.6, 1.5)

    def speed(values):
        loss = sum(s * abs(math.log2(values[key] / peak)) for key, (peak, s) in peaks.items())
        return 100 * math.exp(-loss) * (mode if values["mode"] == "b" else 1)

    return speed


def test_a_dozen_noisy_trials_nearly_always_come_within_a_tenth_of_a_grid_of_32():
    near = 0
    for seed in range(200):
        speed, rng = peaked(seed), random.Random(seed)
        outcome, bench = tune(lambda values, f=speed, r=rng: f(values) * r.gauss(1, 0.015))
        assert bench.left >= 0
        assert speed(START | outcome.changes) >= speed(START)
        near += speed(START | outcome.changes) >= 0.9 * max(map(speed, GRID))
    assert near >= 190


@given(st.lists(st.none() | st.floats(1, 100), min_size=32, max_size=32), st.integers(1, 40))
def test_whatever_the_speeds_it_keeps_the_budget_and_never_ends_slower(speeds, trials):
    def speed(values):
        return speeds[GRID.index(values)]

    outcome, bench = tune(speed, trials)
    assert bench.left >= 0
    assert outcome.after == speed(START | outcome.changes)
    assert (outcome.after or 0) >= (speed(START) or 0)


def test_it_says_when_the_budget_cut_it_short():
    assert tune(peaked(1), trials=4)[0].cut_short
    assert not tune(peaked(1), trials=40)[0].cut_short


def test_a_lucky_trial_does_not_win():
    luck = iter([150])
    outcome, bench = tune(lambda values: next(luck, 95) if values["mode"] == "b" else 100)
    assert bench.asked.count({"mode": "b"}) > 1
    assert (outcome.changes, outcome.before, outcome.after) == ({}, 100, 100)


def test_a_start_that_does_not_fit_is_left_for_one_that_does():
    outcome, _ = tune(lambda values: values["workers"] if values["at_once"] < 64 else None)
    assert (outcome.changes, outcome.before) == ({"workers": 8, "at_once": 32}, None)


def test_settings_that_pay_only_together_are_found_in_a_longer_budget():
    def speed(values):
        return 200 if (values["workers"], values["mode"]) == (4, "b") else 100

    assert tune(speed, trials=40)[0].changes == {"workers": 4, "mode": "b"}


def test_a_rate_leaves_out_the_first_reading_and_weighs_the_rest_by_time():
    assert mean_rate([(0, 1e6), (1, 10), (4, 30)]) == 25
    assert mean_rate([(0, 5)]) is None


def test_a_winner_that_is_within_the_machines_noise_is_not_kept():
    class Noisy:
        rates = iter([265, 244, 218, 250, 175, 190, 321])

        def measure(self, changes, give_up_below=0.0):
            return next(self.rates)

        def trials_left(self):
            return 20

    assert search({"threads": 1}, {"threads": [1, 2]}, Noisy(), 249).changes == {}

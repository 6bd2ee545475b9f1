"""`azsup tune` beside a full grid of the same choices.

    python benchmarks/tune_grid.py [TRAINER] [--budget 2m] [--set KEY=VALUE]...

It needs a quiet machine. The figures that are compared all come from the grid's own trials.
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
import time

from azsup.insight.tune.tuner import Start, Tuner
from azsup.settings.registry import load_trainer
from azsup.units import parse_duration

TARGET = 0.9


def words(changes):
    return " ".join(f"{key}={value}" for key, value in changes.items()) or "the start"


def show(changes, trial):
    outcome = f"{trial.rate:10,.0f}" if trial.rate else trial.problem.message
    print(f"  {outcome} {trial.seconds:5.1f} s  {words(changes)}", flush=True)


def main(options):
    start, budget_s = Start(load_trainer(options.trainer), None, None, options.set), options.budget
    tuner, began = Tuner(start, budget_s), time.monotonic()
    tuner.on_trial = show
    tuner.on_search = lambda: print(f"tuning {tuner.metric} over {tuner.choices}")
    tuning = tuner.tune()
    chosen = tuning.outcome.changes
    print(f"chose {words(tuning.changes)} in {time.monotonic() - began:.0f} s; the grid:")

    tuner = Tuner(start, budget_s)
    tuner.on_trial = show
    points = [{}]
    for values in itertools.product(*tuner.choices.values()):
        pairs = zip(tuner.choices, values, strict=True)
        points.append({key: value for key, value in pairs if value != tuner.values[key]})
    rates = {}
    for changes in [*points, chosen]:
        key = frozenset(changes.items())
        if key not in rates:
            rates[key] = [tuner.measure(changes) or 0.0 for _ in range(options.repeats)]
    rate = {key: statistics.median(each) for key, each in rates.items()}
    best, ours = max(rate, key=rate.get), rate[frozenset(chosen.items())]
    print(f"best of {len(rate)}: {words(dict(best))}")
    print(f"tuned / best:  {ours / rate[best]:.2f}  (target: at least {TARGET})")
    print(f"tuned / start: {ours / rate[frozenset()]:.2f}  (target: at least 1)")
    return ours < TARGET * rate[best] or ours < rate[frozenset()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", nargs="?", default="alphazero")
    parser.add_argument("--budget", type=parse_duration, default=120)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--repeats", type=int, default=1, help="trials of each point of the grid")
    with tempfile.TemporaryDirectory() as home:
        os.environ["AZSUP_HOME"] = home
        sys.exit(main(parser.parse_args()))

"""`azsup sweep --search --prune` against a 64-point grid and random search, on a plain script.

    python -m benchmarks.search_quality --out DIR

Each search may train a quarter of the grid's steps. Steps that a pruned trial takes before it has
stopped count too. All three methods run the script where torch is already loaded, and the CPU time
of starting it is added for each trial. Results are kept in DIR, so an interrupted benchmark goes on
where it was.
"""

import argparse
import contextlib
import ctypes
import io
import itertools
import json
import math
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from azsup.runs.folder import RunFolder
from azsup.runs.status import RunStatus
from benchmarks import preloaded

SCRIPT = Path(__file__).parent / "programs" / "characters.py"
SPACE = {
    "lr": ("loguniform", 1e-4, 1e-1),
    "weight-decay": ("loguniform", 1e-3, 1.0),
    "dropout": ("uniform", 0.0, 0.6),
}
NOISE_SEEDS = range(1, 9)
_PR_SET_CHILD_SUBREAPER = 36


def point_at(fractions):
    def value(kind, low, high, at):
        return low * (high / low) ** at if kind == "loguniform" else low + (high - low) * at

    axes = zip(SPACE.items(), fractions, strict=True)
    return {key: float(f"{value(*axis, at):.4g}") for (key, axis), at in axes}


class Trainer:
    """Runs the script in this process, so that torch is imported once, and remembers results."""

    def __init__(self, out, steps):
        self._file, self._steps = out / f"plain-{steps}.json", steps
        self._known = json.loads(self._file.read_text()) if self._file.exists() else {}

    def __call__(self, point, seed=0):
        """The lowest validation loss, and the CPU seconds."""
        words = [f"--{key}={value}" for key, value in {**point, "seed": seed}.items()]
        if (key := " ".join(words)) not in self._known:
            from benchmarks.programs.characters import main

            began = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()) as output:
                main([*words, f"--steps={self._steps}"])
            losses = map(float, re.findall(r"val_loss=(\S+)", output.getvalue()))
            lowest = min(filter(math.isfinite, losses), default=math.inf)
            self._known[key] = lowest, time.process_time() - began
            self._file.write_text(json.dumps(self._known))
        return self._known[key]

    def best_of(self, points):
        """The best point, its loss, and the CPU seconds of them all."""
        results = [(*self(point), point) for point in points]
        loss, _, point = min(results, key=lambda result: result[0])
        return point, loss, sum(cpu_s for _, cpu_s, _ in results)


def search(home, seed, steps, budget):
    """Run in a process of its own, which adopts the keepers and so learns their CPU time."""
    from benchmarks.programs import characters

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    characters.main(["--steps=1"])
    home.mkdir()
    server = preloaded.Server(home / "socket", characters.main)
    server.timeout = 1

    def azsup(*words):
        command, variables = [sys.executable, "-m", "azsup", *words], {"AZSUP_HOME": str(home)}
        subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)

    def trials():
        return [path.parent for path in sorted(home.glob("runs/s-*/steps"))]

    space = [f"--search={key}={kind}({low},{high})" for key, (kind, low, high) in SPACE.items()]
    options = ["--name=s", "--trials=100", "--parallel=1", f"--search-seed={seed}", "--prune"]
    script = [sys.executable, "-IS", preloaded.__file__, str(home / "socket"), f"--steps={steps}"]
    script += [f"--{key}={{{key}}}" for key in SPACE]
    azsup("sweep", *space, *options, "--metric=val_loss", "--", *script)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while sum(map(steps_of, trials())) < budget:
            server.handle_request()
    finally:
        azsup("stop", "s")  # Or it would outlive the benchmark.
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    spent = itertools.accumulate(map(steps_of, everything := trials()))
    paths = [path for path, total in zip(everything, spent, strict=True) if total <= budget]
    counted = [RunStatus.stored(RunFolder(path)) for path in paths]
    best = min((trial for trial in counted if trial.best), key=lambda trial: trial.best.value)
    return {
        "point": {key: float(value) for key, value in best.spec.grid.items()},
        "loss": best.best.value,
        "trials": len(counted),
        "pruned": sum(trial.pruned is not None for trial in counted),
        "steps": sum(map(steps_of, paths)),
        "cpu_s": os.times().children_user + os.times().children_system,
    }


def steps_of(run_dir):
    return int((run_dir / "steps").read_text() or 0)


def searched(options, seed):
    result = options.out / f"search-{options.steps}-{seed}.json"
    if not result.exists():
        own = [f"--out={options.out}", f"--steps={options.steps}", f"--side={options.side}"]
        command = [sys.executable, "-m", __spec__.name, *own, f"--one-search={seed}"]
        result.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return json.loads(result.read_text())


def start_cost_s():
    """What a process of the script spends before it trains."""
    before = os.times()
    subprocess.run([sys.executable, SCRIPT, "--steps=1"], check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--steps", type=int, default=400, help="of a whole trial")
    parser.add_argument("--side", type=int, default=4, help="the grid's values of each parameter")
    parser.add_argument("--searches", type=int, default=3, help="0 for the baselines alone")
    parser.add_argument("--one-search", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    count = options.side ** len(SPACE)
    if (seed := options.one_search) is not None:
        home = options.out / f"home-{seed}-{time.time_ns()}"
        print(json.dumps(search(home, seed, options.steps, count * options.steps // 4)))
        return

    train, start_s = Trainer(options.out, options.steps), start_cost_s()
    fractions = [at / (options.side - 1) for at in range(options.side)]
    grid = map(point_at, itertools.product(fractions, repeat=len(SPACE)))
    grid_point, grid_loss, grid_s = train.best_of(grid)
    noise = statistics.stdev(train(grid_point, seed)[0] for seed in NOISE_SEEDS)
    print(f"seed noise: a standard deviation of {noise:.4f}. Starting the script: {start_s:.1f} s")

    def show(name, point, loss, trials, steps, cpu_s):
        share, gap = steps / (count * options.steps), (loss - grid_loss) / noise
        print(
            f"{name:9} loss {loss:.4f} ({gap:+.1f} sd)  {trials} trials  {share:.1%} of the steps  "
            f"{cpu_s:.0f} CPU s  {point}",
            flush=True,
        )
        return gap

    show("grid", grid_point, grid_loss, count, count * options.steps, grid_s + count * start_s)
    gaps, few = {"random": [], "search": []}, count // 4
    for rng in map(random.Random, range(3)):
        points = [point_at([rng.random() for _ in SPACE]) for _ in range(few)]
        point, loss, cpu_s = train.best_of(points)
        cost = few * options.steps, cpu_s + few * start_s
        gaps["random"].append(show("random", point, loss, few, *cost))
    with ThreadPoolExecutor(max(1, options.searches)) as threads:
        for each in threads.map(lambda seed: searched(options, seed), range(options.searches)):
            trials, cost = (
                f"{each['trials']} ({each['pruned']} pruned)",
                (each["steps"], each["cpu_s"] + each["trials"] * start_s),
            )
            gaps["search"].append(show("search", each["point"], each["loss"], trials, *cost))
    for name, each in gaps.items():
        if each:
            print(f"{name}: a median of {statistics.median(each):+.1f} sd from the grid's best")


if __name__ == "__main__":
    main()

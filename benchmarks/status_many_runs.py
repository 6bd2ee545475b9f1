"""How long a filtered `status` takes over many runs, beside only parsing their two JSON files.

    python benchmarks/status_many_runs.py [--runs 1000] [--repeats 5]

One real run of an argparse script, with 30 parameters and 12 metrics, is copied with other values.
"""

import argparse
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """import argparse
parser = argparse.ArgumentParser()
for name in ["lr", "seed", *(f"option-{n}" for n in range(28))]:
    parser.add_argument(f"--{name}", type=float, default=0.5)
parser.parse_args()
for step in range(1, 21):
    others = " ".join(f"metric_{letter}={step / 7:.3f}" for letter in "abcdefghij")
    print(f"step={step} loss={1 / step:.4f} val_loss={2 / step:.4f} {others}")
"""
AZSUP = [sys.executable, "-m", "azsup"]
PLAIN = """import json, os, pathlib
for run in pathlib.Path(os.environ["AZSUP_HOME"], "runs").iterdir():
    json.loads((run / "spec.json").read_bytes()), json.loads((run / "state.json").read_bytes())
"""
COMMANDS = {
    "parsing the files, and no more": [sys.executable, "-c", PLAIN],
    "--tag, a tenth match": [*AZSUP, "status", "--tag", "tag-0"],
    "--where, half match": [*AZSUP, "status", "--where", "lr>=1e-3"],
    "--where --json, half match": [*AZSUP, "status", "--where", "lr>=1e-3", "--json"],
    "--since --here, all match": [*AZSUP, "status", "--since", "30d", "--here"],
}


def make_runs(count: int) -> None:
    Path("train.py").write_text(SCRIPT)
    command = [sys.executable, "train.py", "--lr", "0.123456", "--seed", "654321"]
    subprocess.run([*AZSUP, "run", "--name", "first", "--", *command], capture_output=True)
    first, chance = Path(os.environ["AZSUP_HOME"], "runs", "first"), random.Random(0)
    texts = {path.name: path.read_text() for path in first.glob("*.json")}
    for number in range(count):
        run, lr = first.with_name(f"run-{number}"), f"{10 ** chance.uniform(-5, -1):.3g}"
        run.mkdir()
        for name, text in texts.items():
            text = text.replace(str(first), str(run)).replace("0.123456", lr)
            content = json.loads(text.replace("654321", str(number)))
            if name == "spec.json":
                content |= {"name": run.name, "tags": [f"tag-{number % 10}"]}
            elif name == "state.json":
                content["extremes"]["val_loss"][0]["value"] = chance.random()
            (run / name).write_text(json.dumps(content))
    shutil.rmtree(first)


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and on the CPU."""
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, sum(after[:2]) - sum(before[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["AZSUP_HOME"] = f"{folder}/home"
        make_runs(options.runs)
        floor_s = None
        for label, command in COMMANDS.items():
            times = [measure(command) for _ in range(options.repeats)]
            wall_s, cpu_s = map(statistics.median, zip(*times, strict=True))
            floor_s = floor_s or wall_s
            print(f"{label:32} {wall_s:.2f} s ({cpu_s:.2f} s of CPU)  {wall_s / floor_s:.1f}×")


if __name__ == "__main__":
    main()

"""What supervision costs, each beside a peer measured in the same run.

python benchmarks/supervisor_cost.py [--idle-s 60]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from azsup.launch.keepers import current_status
from azsup.runs.catalog import find_run

AZSUP = [sys.executable, "-m", "azsup"]
LOGGING = """
import azsup, json, os, sys, time
count = int(sys.argv[1])
start = time.process_time()
for step in range(count):
    azsup.log(step, loss=1 / (step + 1), lr=0.001)
ours = (time.process_time() - start) / count
with open(sys.argv[2], "w") as file:
    start = time.process_time()
    for step in range(100_000):
        record = {"step": step, "time": time.time(), "loss": 1 / (step + 1), "lr": 0.001}
        print(json.dumps(record), file=file, flush=True)
print(ours * 1e6, (time.process_time() - start) * 10)
"""


def azsup(*words: object) -> str:
    return subprocess.check_output([*AZSUP, *map(str, words)], text=True)


def median_ms(*commands: list[str]) -> list[float]:
    """In turns, so that a busy moment weighs on all alike."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(11):
        for command, taken in zip(commands, times, strict=True):
            start = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def compare(name: str, ours: float, peer_name: str, peer: float, unit: str) -> None:
    print(f"{name}: {ours:.1f} {unit}; {peer_name}: {peer:.1f} {unit} ({ours / peer:.2f}×)")


def on_cpu_s(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def idle(seconds: float) -> None:
    azsup("run", "-d", "--name", "idle", "--", "sleep", 3600)
    azsup("run", "-d", "--name", "holder", "--cpus", 1, "--", "sleep", 3600)
    waiting = [f"waiting-{number}" for number in range(5)]
    for name in waiting:
        azsup("run", "-d", "--name", name, "--cpus", len(os.sched_getaffinity(0)), "--", "true")
    peer = subprocess.Popen([sys.executable, "-c", "import time\nwhile True: time.sleep(0.5)"])
    try:
        time.sleep(1)
        run, queued = (current_status(find_run(name)).snapshot for name in ("idle", waiting[0]))
        pids = {
            "keeper": run.keeper.pid,
            "shim": run.attempt.shim.pid,
            "the keeper at the head of the queue": queued.keeper.pid,
            "peer: Python waking twice a second": peer.pid,
        }
        time.sleep(3)
        before = {name: on_cpu_s(pid) for name, pid in pids.items()}
        time.sleep(seconds)
        for name, pid in pids.items():
            percent = 100 * (on_cpu_s(pid) - before[name]) / seconds
            megabytes = psutil.Process(pid).memory_info().rss / 1e6
            print(f"{name}: {percent:.3f}% of a core, {megabytes:.1f} MB")
    finally:
        peer.kill()
        for name in (*waiting, "holder", "idle"):
            azsup("stop", name)
            azsup("rm", name)


def logging_and_status(home: Path, points: int) -> None:
    azsup("run", "--name", "small", "--", sys.executable, "-c", LOGGING, 1, home / "peer.jsonl")
    azsup(
        "run",
        "--name",
        "big",
        "--",
        sys.executable,
        "-c",
        LOGGING,
        points // 2,
        home / "peer.jsonl",
    )
    ours, peer = map(float, azsup("logs", "big").split())
    compare("azsup.log, two numbers", ours, "a flushed JSON line", peer, "µs")
    for number in range(98):
        shutil.copytree(home / "runs" / "small", home / "runs" / f"copy-{number}")
    python = [sys.executable, "-c"]
    bare, client, typer, hundred, small, big = median_ms(
        [*python, "pass"],
        [*python, "import azsup"],
        [*python, "import typer"],
        *([*AZSUP, "status", *name, "--json"] for name in ([], ["small"], ["big"])),
    )
    print(f"import azsup: {client - bare:.0f} ms over a bare Python's {bare:.0f} ms")
    compare("status --json, 100 runs", hundred, "Python with Typer", typer, "ms")
    compare(f"status --json, {points:,} points", big, "2 points", small, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--idle-s", type=float, default=60)
    parser.add_argument("--points", type=int, default=10_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["AZSUP_HOME"] = home
        logging_and_status(Path(home), options.points)
        idle(options.idle_s)


if __name__ == "__main__":
    main()

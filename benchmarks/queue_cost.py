"""What waiting in the queue costs, how soon a run starts, and whether kills lose or repeat one.

python benchmarks/queue_cost.py [--runs 1000] [--handovers 20] [--kills 100] [--only PART]
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from azsup.hardware import processes
from azsup.hardware.machine import usable_cpus
from azsup.runs.catalog import all_runs

AZSUP = [sys.executable, "-m", "azsup"]
ONE_AT_A_TIME = ["--cpus", str(usable_cpus())]


def azsup(*words: object) -> str:
    return subprocess.check_output([*AZSUP, *map(str, words)], text=True)


def grid(count: int, key: str = "n") -> list[str]:
    return ["--grid", f"{key}={','.join(map(str, range(count)))}"]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ours() -> list[processes.Process]:
    """The processes that have this benchmark's own home in their environment."""
    marked = processes.carrying("AZSUP_HOME", os.environ["AZSUP_HOME"])
    return [process for process in marked if process.pid != os.getpid()]


def kill(victims: list[processes.Process]) -> None:
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims:
            processes.send(victim.identity, number)


@contextlib.contextmanager
def empty_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["AZSUP_HOME"] = f"{folder}/home"
        try:
            yield Path(folder, "home")
        finally:
            while left := ours():
                kill(left)


def waiting(count: int) -> None:
    sweeps = {
        "a command": [*grid(count), "--", "echo", "{n}"],
        "a trainer": ["sac", *grid(count, "seed")],
    }
    for kind, words in sweeps.items():
        with empty_home() as home:
            azsup("run", "-d", "--name", "holder", *ONE_AT_A_TIME, "--", "sleep", 600)
            before = {process.pid for process in ours()}
            queue_s = timed(lambda words=words: azsup("sweep", "--name", "g", "--cpus", 1, *words))
            copy_s = timed(lambda home=home: shutil.copytree(home / "runs", "copy"))
            time.sleep(1)
            new = [process for process in ours() if process.pid not in before]
            memory = sum(psutil.Process(each.pid).memory_info().rss for each in new)
            disk = int(subprocess.check_output(["du", "-sk", home]).split()[0]) * 1024
            status_s = timed(lambda: azsup("status", "--json"))
            stop_s = timed(lambda: azsup("stop", "g"))
            states = Counter(run["state"] for run in json.loads(azsup("status", "g", "--json")))
            print(
                f"{count} runs of {kind}: queued in {queue_s:.1f} s "
                f"({queue_s / copy_s:.1f}× copying their folders); "
                f"{len(new)} process of {memory / 1e6:.0f} MB, {disk / 1e6:.1f} MB of disk; "
                f"status {status_s:.1f} s; stop {stop_s:.1f} s, leaving {dict(states)}"
            )


def handovers(count: int, behind: int) -> None:
    """From one run's last instruction to the next one's first, with the queue full."""
    with empty_home():
        line = "date +%s.%N >> times; sleep 0.5; date +%s.%N >> times # {n}"
        azsup("sweep", "--name", "g", *ONE_AT_A_TIME, *grid(behind), "--", "sh", "-c", line)
        times: list[float] = []
        while len(times) < 2 * count + 1:
            time.sleep(0.5)
            times = (
                [*map(float, Path("times").read_text().split())] if os.path.exists("times") else []
            )
        gaps = [start - end for end, start in zip(times[1::2], times[2::2], strict=False)]
    python_s = min(timed(lambda: subprocess.run([sys.executable, "-c", ""])) for _ in range(5))
    print(
        f"the next run starts after {statistics.median(gaps):.2f} s, at most {max(gaps):.2f} s, "
        f"of {len(gaps)} ({statistics.median(gaps) / python_s:.0f}× a bare Python's start)"
    )


def kills(count: int, runs: int) -> None:
    """SIGKILL to one process or to all at random moments, and `status` after a kill of all."""
    rng = random.Random(0)
    with empty_home():
        os.environ["SECRET"] = "kept"
        line = 'echo "{n} $SECRET" >> started; sleep 0.2'
        azsup("sweep", "--name", "g", "--cpus", 1, *grid(runs), "--", "sh", "-c", line)
        del os.environ["SECRET"]
        made = Counter[str]()
        while made.total() < count and not all(run.has_ended() for run in all_runs()):
            time.sleep(rng.uniform(0, 0.4))
            alive, everything = ours(), rng.random() < 0.25
            if alive:
                kill(alive if everything else [rng.choice(alive)])
                made["all" if everything else "one"] += 1
            if everything or not alive:
                azsup("status", "--json")
        subprocess.run([*AZSUP, "wait", "g"], stdout=subprocess.DEVNULL)
        lines = [line.split() for line in Path("started").read_text().splitlines()]
        starts = Counter(line[0] for line in lines)
        listed = json.loads(azsup("status", "g", "--json"))
        unseen = [run for run in listed if run["grid"]["n"] not in starts]
        # The command existed, and was itself killed before its first instruction.
        launched = [run for run in unseen if _was_launched(run)]
        print(
            f"{runs} runs under {made['one']} kills of one process and {made['all']} of all: "
            f"{len(unseen) - len(launched)} never started, {len(launched)} killed as they started, "
            f"{sum(times > 1 for times in starts.values())} started twice, "
            f"{sum(line[1:] != ['kept'] for line in lines)} without the submitter's environment; "
            f"{dict(Counter(run['state'] for run in listed))}"
        )


def _was_launched(run: dict[str, str]) -> bool:
    return any('"shim"' in path.read_text() for path in Path(run["dir"]).glob("output/attempt-*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--handovers", type=int, default=20)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--only", choices=["waiting", "handovers", "kills"])
    options = parser.parse_args()
    parts = {
        "waiting": lambda: waiting(options.runs),
        "handovers": lambda: handovers(options.handovers, options.runs),
        "kills": lambda: kills(options.kills, runs=options.kills),
    }
    for name, part in parts.items():
        if options.only in (None, name):
            part()


if __name__ == "__main__":
    main()

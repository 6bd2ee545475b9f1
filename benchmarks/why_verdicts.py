"""Real runs, each made slow in one way: does `azsup why` say so, and does its advice help?

    python benchmarks/why_verdicts.py [CASE...]

It needs a quiet machine. It uses two cores, and two cases need the right to make a cgroup.
The numbers in the advice are taken from what `why` prints.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from azsup.insight.tune.trials import mean_rate
from azsup.units import format_duration

WORKLOAD = Path(__file__).with_name("why_workloads.py")
CPUS = min(2, len(os.sched_getaffinity(0)))
LIGHT = {"width": 64, "batch": 32}
CASES = {}


class Skip(Exception):
    pass


def azsup(*words):
    done = subprocess.run(
        [sys.executable, "-m", "azsup", *map(str, words)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


class Run:
    def __init__(self, *words, metric="steps_per_s"):
        azsup("run", *words)
        self.why = json.loads(azsup("why", "--json"))
        self.kinds = [each["kind"] for each in self.why["findings"]] or [self.why["verdict"]]
        records = map(json.loads, azsup("metrics", "--json").splitlines())
        readings = [(each["time"], each[metric]) for each in records if metric in each]
        self.rate = mean_rate(readings) or readings[-1][1]
        self.status = json.loads(azsup("status", self.why["name"], "--json"))
        if OPTIONS.verbose:
            print(azsup("why"))

    def finding(self, kind):
        return next((each for each in self.why["findings"] if each["kind"] == kind), None)

    def advised(self, kind, pattern):
        finding = self.finding(kind)
        return finding and int(re.search(pattern, finding["advice"])[1])


def script(*prefix, **options):
    flags = [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
        for key, value in ({"threads": CPUS} | options).items()
    ]
    return Run("--", *prefix, sys.executable, WORKLOAD, *flags)


def case(expected, cores=1):
    def register(function):
        CASES[function.__name__] = (function, expected, cores)

    return register


@case("fine")
def healthy():
    return script(), None, ""


@case("unknown")
def asleep():
    return script(**LIGHT, threads=1, sleep_ms=100), None, ""


@case("waiting_for_data")
def costly_data():
    options = {**LIGHT, "threads": 1, "workers": CPUS}
    return script(**options, decode=300_000), script(**options), "prepared ahead"


@case("too_few_workers", cores=2)
def one_worker():
    options = {**LIGHT, "threads": 1, "decode": 300_000}
    slow = script(**options, workers=1)
    workers = slow.advised("too_few_workers", r"num_workers=(\d+)")
    return slow, workers and script(**options, workers=workers), f"{workers} workers"


@case("one_busy_core", cores=2)
def one_thread():
    slow = script(threads=1)
    threads = slow.advised("one_busy_core", r"THREADS=(\d+)")
    return slow, threads and script(threads=threads), f"{threads} threads"


@case("too_many_threads")
def many_threads():
    slow = script(threads=16 * CPUS)
    threads = slow.advised("too_many_threads", r"THREADS=(\d+)")
    return slow, threads and script(threads=threads), f"{threads} threads"


@contextlib.contextmanager
def cgroup(controller, limit, older_limit):
    """A cgroup inside our own: the words that start a command in it, and a setter of its limit."""
    root = Path("/sys/fs/cgroup")
    modern = (root / "cgroup.controllers").exists()
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next(at for _, names, at in lines if ("" if modern else controller) in names.split(","))
    folder = (root if modern else root / controller) / own[1:] / f"azsup-benchmark-{os.getpid()}"
    path = folder / f"{controller}.{limit if modern else older_limit}"
    try:
        folder.mkdir()
    except OSError as error:
        raise Skip(f"cannot make a cgroup: {error.strerror}") from None
    try:
        if not path.exists():
            raise Skip(f"the {controller} controller is not delegated to this cgroup")
        enter = ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "sh"]
        yield enter, lambda value: path.write_text(str(value))
    finally:
        folder.rmdir()


@case("cpu_throttled")
def quota():
    with cgroup("cpu", "max", "cfs_quota_us") as (enter, allow):
        allow(CPUS * 50_000)
        slow = script(*enter)
        allow(CPUS * 100_000)
        return slow, script(*enter), "the quota doubled"


@case("swapping")
def short_of_memory():
    with open("data", "wb") as file:
        file.write(os.urandom(2**28))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    options = {**LIGHT, "threads": 1, "mapped": "data", "seconds": 14}
    with cgroup("memory", "max", "limit_in_bytes") as (enter, allow):
        allow(2**30)
        slow = script(*enter, **options, hold_mb=760)
        return slow, script(*enter, **options, hold_mb=200), "a smaller buffer"


@case("cpu_shared")
def neighbours():
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(CPUS)]
    try:
        slow = script()
    finally:
        for other in others:
            other.kill()
            other.wait()
    return slow, script(), "the others stopped"


@case("checkpoints")
def named_saves():
    slow = script(save_every=10, phases=True)
    factor = slow.advised("checkpoints", r"(\d+) times")
    return slow, factor and script(save_every=10 * factor, phases=True), f"{factor}× fewer saves"


@case("checkpoints")
def unnamed_saves():
    return script(save_every=10), script(save_every=200), "20× fewer saves"


@case("waiting_for_disk")
def cold_reads():
    Path("data").write_bytes(os.urandom(2**26))
    os.sync()
    options = {**LIGHT, "threads": 1, "read": "data"}
    return script(**options), script(**options, cached=True), "data in memory"


@case("memory_growth")
def leak():
    seconds, free_mb = 130, psutil.virtual_memory().available / 2**20
    mb_per_s = round(free_mb / 600)
    run = script(**LIGHT, threads=1, sleep_ms=100, leak_mb_per_s=mb_per_s, seconds=seconds)
    finding = run.finding("memory_growth")
    said = finding and re.search(r"about (\w+)", finding["title"])[1]
    due = format_duration(free_mb / mb_per_s - seconds)
    return run, None, f"a kill in {said}; the leak's size gives {due}"


def trainer(name, metric, kind, **settings):
    """A built-in trainer, and then the same with the settings that `why` names."""

    def run(values):
        pairs = [f"--set={key}={value}" for key, value in ({"time_budget": 14} | values).items()]
        return Run(name, "--profile=cpu", *pairs, metric=metric)

    slow = run(settings)
    advised = (slow.finding(kind) or {}).get("settings")
    return slow, advised and run(settings | advised), str(advised)


@case("too_few_workers", cores=2)
def alphazero_workers():
    return trainer("alphazero", "simulations_per_s", "too_few_workers", workers=1)


@case("one_busy_core", cores=2)
def transformer_threads():
    return trainer("transformer", "tokens_per_s", "one_busy_core", threads=1, bleu_sentences=10)


@case("checkpoints")
def transformer_saves():
    slow, fast, advice = trainer(
        "transformer", "tokens_per_s", "checkpoints", save_interval=0.1, bleu_sentences=10
    )
    for run in filter(None, (slow, fast)):
        run.rate = run.status["step"]  # Its own rate leaves saving out.
    return slow, fast, advice


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    print(f"{'case':20} {'verdict':20} {'speed-up':>8}  after the advice")
    wrong = 0
    for name in OPTIONS.cases or CASES:
        function, expected, cores = CASES[name]
        try:
            if cores > CPUS:
                raise Skip("needs two cores")
            slow, fast, advice = function()
        except Skip as reason:
            print(f"{name:20} skipped: {reason}")
            continue
        right = slow.kinds[0] == expected and (not fast or fast.rate > slow.rate)
        wrong += not right
        gain, then = (f"{fast.rate / slow.rate:.2f}×", ", ".join(fast.kinds)) if fast else ("", "")
        line = f"{name:20} {', '.join(slow.kinds):20} {gain:>8}  {advice}{then and ': '}{then}"
        print(line + ("" if right else f"  WRONG: expected {expected}"), flush=True)
    return bool(wrong)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--verbose", action="store_true", help="print what why says")
    OPTIONS = parser.parse_args()
    # Not in /tmp, which may be memory and not a disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, contextlib.chdir(scratch):
        os.environ["AZSUP_HOME"] = scratch
        os.environ.pop("OMP_NUM_THREADS", None)
        sys.exit(main())

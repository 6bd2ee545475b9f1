"""Whether `azsup why` names the right rank and line, in 20 injected hangs and slow ranks.

python benchmarks/why_ranks.py [--torchrun] [FAULT...]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = Path(__file__).parent / "why_programs" / "faulty_ranks.py"
HANGS = (
    "in_dataset in_worker in_forward in_backward on_queue holding_gil in_other_collective "
    "by_sigstop in_save without_ddp"
)
SLOW = "disk disk_with_buffers worker decoding forward backward logging without_ddp saving"
FAULTS = [f"hang_{each}" for each in HANGS.split()] + [f"slow_{each}" for each in SLOW.split()]
# The fault, the rank that has it, and the number of ranks.
CASES = [(fault, at % (2 + at % 3 // 2), 2 + at % 3 // 2) for at, fault in enumerate(FAULTS)]
CASES.append(("slow_logging", 2, 4))
SLOW_STEPS = 80
TORCHRUN = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def azsup(*words, cwd=None):
    command = [sys.executable, "-m", "azsup", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd).stdout


def line_of(fault):
    lines = PROGRAM.read_text().splitlines()
    return next(
        at for at, line in enumerate(lines, 1) if fault in line.partition("  # ")[2].split()
    )


def verdict(name, fault, rank, ranks, torchrun):
    launcher = (
        [*TORCHRUN, "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"] if torchrun else []
    )
    command = [sys.executable, *launcher, PROGRAM, fault, rank, ranks]
    state = Path(os.environ["AZSUP_HOME"], "runs", name, "state.json")
    with tempfile.TemporaryDirectory() as cwd:
        options = ["--name", name, "--stall-timeout=10s", "--timeout=150s", "--grace=1s"]
        azsup("run", "--detach", *options, "--", *command, cwd=cwd)
        while True:
            time.sleep(0.5)
            now = json.loads(state.read_text())
            if now["state"] in ("failed", "finished") or (now["step"] or 0) >= SLOW_STEPS:
                break
        summary = json.loads(azsup("why", name, "--json"))["summary"]
        azsup("stop", name, "--now")
    return summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torchrun", action="store_true", help="rather than forking the ranks")
    parser.add_argument("faults", nargs="*")
    options = parser.parse_args()
    cases = [case for case in CASES if not options.faults or case[0] in options.faults]
    right = 0
    for at, (fault, rank, ranks) in enumerate(cases):
        said = verdict(f"case-{at}", fault, rank, ranks, options.torchrun)
        named = re.search(r"for rank (\d+)|^Rank (\d+)", said)
        has_rank = named is not None and int(named[1] or named[2]) == rank
        is_right = has_rank and f"{PROGRAM.name}:{line_of(fault)} " in said
        right += is_right
        print(
            f"{'ok  ' if is_right else 'MISS'} {fault}, rank {rank} of {ranks}: {said}", flush=True
        )
    print(f"the right rank and line in {right} of {len(cases)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["AZSUP_HOME"]:
        main()

"""How much of a run's wall time `azsup why` accounts for, and how well, by the script's own timers.

python benchmarks/why_account.py [none|pause|crash|hang]...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PROGRAM = Path(__file__).parent / "why_programs" / "eventful.py"
PAUSE_S = 3.0


def azsup(*words):
    command = [sys.executable, "-m", "azsup", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True).stdout


def own_timers():
    """Seconds by use. A step that was taken twice was lost the first time."""
    entries = [json.loads(line) for line in Path("timers.jsonl").read_text().splitlines()]
    seconds = Counter()
    for at, entry in enumerate(entries):
        is_first = at == 0 or entry["from"] != entries[at - 1]["to"]
        again = any(
            e["use"] == "training" and e["step"] == entry["step"] for e in entries[at + 1 :]
        )
        if not is_first:  # That one holds the end of the start-up.
            use = "lost" if again and entry["use"] == "training" else entry["use"]
            seconds[use] += entry["to"] - entry["from"]
    return seconds


def measure(event):
    options = ["--retries=1", "--resume-args=resumed", "--stall-timeout=10s", "--grace=1s"]
    mishap = "none" if event == "pause" else event
    azsup("run", "--detach", "--name", event, *options, "--", sys.executable, PROGRAM, mishap)
    if event == "pause":
        while not Path("timers.jsonl").exists():
            time.sleep(0.05)
        azsup("pause", event)
        time.sleep(PAUSE_S)
        azsup("resume", event)
    azsup("wait", event)
    status = json.loads(azsup("status", event, "--json"))
    wall_s = Path(status["dir"], "state.json").stat().st_mtime - status["created"]
    said, own = json.loads(azsup("why", event, "--json"))["run_time"], own_timers()
    accounted_s = said["total"] - said["unaccounted"]
    # The script's timers run on through a pause, which may come in any of their parts.
    uses = ("training", "evaluation", "saving", "lost")
    errors = [abs(said[use] - own[use]) for use in uses]
    if event == "pause":
        errors = [abs(sum(said[use] - own[use] for use in uses) + said["paused"])]
    parts = ", ".join(f"{use} {seconds:.1f}" for use, seconds in said.items() if seconds >= 0.05)
    print(f"{event}: {accounted_s / wall_s:.1%} of {wall_s:.1f}s is accounted for ({parts})")
    print(f"  off its own timers by at most {100 * max(errors) / wall_s:.1f} points", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("none", "pause", "crash", "hang"):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["AZSUP_HOME"] = os.path.join(folder, "home")
            os.chdir(folder)
            measure(name)

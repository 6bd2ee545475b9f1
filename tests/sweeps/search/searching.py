"""Searches over a shell line, which is far cheaper to start than Python."""

import json

from azsup.runs.searches import SearchFolder
from tests.driver import until

SPACE = ["--search", "x=uniform(0,1)"]
WAITS = "until [ -e go ]; do sleep 0.1; done"


def start(azsup, line, *options, space=SPACE, **more):
    """In `line`, $x is the point and $n the trial's number. `started` gets each number."""
    before = "x={x}; n=${AZSUP_RUN_DIR##*-}; echo $n >> started"
    command = ["sh", "-c", f"{before}; {line}"]
    return azsup("sweep", "--name=s", "--search-seed=0", *space, *options, "--", *command, **more)


def folder(azsup):
    return SearchFolder(azsup.home / "sweeps" / "s")


def summary(azsup):
    return json.loads(azsup("status", "s", "--search", "--json").stdout)


def ended(azsup, expect=0):
    return json.loads(azsup("wait", "s", "--json", expect=expect).stdout)


def started(azsup):
    path = azsup.cwd / "started"
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def until_progress(azsup, condition):
    read = folder(azsup).read_progress
    return until(lambda: condition(progress := read()) and progress, 120, read)

"""Training loops that take turns, each in its own process so that none gets another's tuning."""

import json
import subprocess
import sys
import time

_reported_at = [0.0]


def report(tokens):
    """In a loop's process, after each step. Returns when the next step is wanted."""
    print(json.dumps([tokens, time.process_time() - _reported_at[0]]), flush=True)
    _reported_at[0] = time.process_time()
    if not sys.stdin.readline():
        sys.exit()


def steps_of(*command):
    """(target tokens, CPU seconds) for each step of a script that calls `report`."""
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True) as child:
        try:
            for line in child.stdout:
                yield json.loads(line)
                print(file=child.stdin, flush=True)
        finally:
            child.kill()
    raise RuntimeError(f"{command[1]} ended early")

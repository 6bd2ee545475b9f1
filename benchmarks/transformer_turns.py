"""Training loops that take turns, each in its own process so that none gets another's tuning."""

import json
import subprocess
import sys
import time

import torch

_reported_at = [0.0]


def clock(device):
    """CPU seconds; on a GPU, wall seconds once it has caught up."""
    if device == "cpu":
        return time.process_time()
    torch.cuda.synchronize(device)
    return time.perf_counter()


def report(tokens, device="cpu"):
    """In a loop's process, after some steps. Returns when more are wanted."""
    print(json.dumps([tokens, clock(device) - _reported_at[0]]), flush=True)
    if not sys.stdin.readline():
        sys.exit()
    _reported_at[0] = clock(device)


def steps_at_a_go(device):
    """Reading a GPU's clock waits for it, so that is done only as often as training does."""
    return 1 if device == "cpu" else 10


def steps_of(*command):
    """(target tokens, seconds) for each report of a script that calls `report`."""
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True) as child:
        try:
            for line in child.stdout:
                yield json.loads(line)
                print(file=child.stdin, flush=True)
        finally:
            child.kill()
    raise RuntimeError(f"{command[1]} ended early")

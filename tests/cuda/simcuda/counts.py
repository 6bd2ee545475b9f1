"""What the card was asked to do, by phase."""

import atexit
import contextlib
import json
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import torch

_NOT_THE_PROGRAM = (os.path.dirname(torch.__file__), os.path.dirname(__file__), contextlib.__file__)
phases = defaultdict(Counter)
_open = ["outside"]


def reset():
    phases.clear()
    del _open[1:]


def batch(size):
    """Note a pass over `size` samples. A card cannot tell where one begins."""
    now()[f"batches of {size}"] += 1


def now():
    return phases[_open[-1]]


def begin(name):
    _open.append(name)


def end():
    if len(_open) > 1:
        _open.pop()
    save()


def caller():
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_PROGRAM):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def site():
    path, line = caller()
    return f"{'/'.join(Path(path).parts[-2:])}:{line}"


def fault(message, kind=RuntimeError):
    """An error to raise. It is logged too, since the program may catch it and fall back."""
    if folder := os.environ.get("SIMCUDA_LOG"):
        with open(Path(folder, "faults.txt"), "a") as file:
            print(os.getpid(), site(), message, file=file)
    return kind(message)


@atexit.register
def save():
    if phases and (folder := os.environ.get("SIMCUDA_LOG")):
        Path(folder, f"{os.getpid()}.json").write_text(json.dumps(phases, indent=1))

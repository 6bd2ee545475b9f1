"""A worker for the pool's tests, in a module that does not import pytest."""

import os
import signal
from pathlib import Path


def setup():
    return work


def work(task, beat):
    number, fault, marker = task
    beat(1)
    if fault == "raise":
        raise KeyError(number)
    if fault and not (marker and Path(marker).exists()):
        if marker:
            Path(marker).touch()
        os.kill(os.getpid(), signal.Signals[fault])
    return number**2

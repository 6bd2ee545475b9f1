"""What a Python stack says: whether it waits for other ranks, and which line is the user's.

A stack is its frames, the innermost first. The keeper uses these too, so that both agree.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Sequence, Tuple

Frame = Tuple[str, int, str]  # File, line and function.

_LIBRARY = re.compile(r"-packages/|/lib(64)?/python\d|^<|/azsup/(probe|client|trainer)/")
# Gradients are averaged inside the backward pass, so that is where a rank mostly waits.
_WAITS = re.compile(
    r"/torch/(distributed/|nn/parallel/distributed\.py|autograd/(graph|__init__)\.py)"
    r"|/deepspeed/comm/|/horovod/"
)


@functools.lru_cache(maxsize=1024)
def is_library(file: str) -> bool:
    return _LIBRARY.search(file) is not None


def is_waiting(stack: Sequence[Frame]) -> bool:
    return bool(stack) and _WAITS.search(stack[0][0]) is not None


def own_frame(stack: Sequence[Frame]) -> Frame:
    """The innermost in the user's own code, or else the innermost."""
    return next((frame for frame in stack if not is_library(frame[0])), stack[0])


def describe(frame: Frame) -> str:
    return f"{os.path.basename(frame[0])}:{frame[1]} in {frame[2]}"

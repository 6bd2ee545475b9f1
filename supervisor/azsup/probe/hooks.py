"""Hooks that cannot break the script: one that fails switches off, and the journal says so."""

from __future__ import annotations

import functools
import signal
import traceback
from typing import Any, Callable

from ..client import link


def note(text: str) -> None:
    """Add a line to the run's journal."""
    link.report("note", text=text)


def report_failure(name: str, error: Exception) -> None:
    reason = traceback.format_exception_only(type(error), error)[-1].strip()
    where = f" on rank {link.rank()}" if link.rank() else ""
    note(f"the probe's hook {name} is off{where}, and the script goes on: {reason}")


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """After its first `Exception` it does nothing, and returns None. `SystemExit` gets through."""
    working = True

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal working
        if working:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if _from_signal_handler(error):
                    raise
                working = False
                inner = getattr(function, "func", function)  # Of a partial.
                report_failure(f"{inner.__module__.rpartition('.')[2]}.{inner.__name__}", error)
        return None

    return call


def _from_signal_handler(error: Exception) -> bool:
    """A script's handler runs on top of whatever was running, and its exception is the script's."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.Signals]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def wrap(
    owner: Any,
    name: str,
    before: Callable[..., object] | None = None,
    after: Callable[..., object] | None = None,
) -> None:
    """Watch the calls of a function or method.

    `before` gets the call's arguments. `after` gets the result and then the arguments, unless the
    call raised. Both are guarded, and neither can change the call.
    """
    original = getattr(owner, name)
    first, last = before and guarded(before), after and guarded(after)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if first:
            first(*args, **kwargs)
        result = original(*args, **kwargs)
        if last:
            last(result, *args, **kwargs)
        return result

    setattr(owner, name, watched)


class Callbacks:
    """Functions to call when something happens, in the order in which they were added."""

    def __init__(self) -> None:
        self._functions: list[Callable[..., Any]] = []

    def add(self, function: Callable[..., object]) -> None:
        self._functions.append(guarded(function))

    def __call__(self, *args: Any) -> None:
        for function in self._functions:
            function(*args)

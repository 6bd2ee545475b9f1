"""Asking the machine once for all the runs of a sweep.

A plain cache would go stale in a process that lives long, such as the dashboard.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_answers: ContextVar[dict[Any, Any] | None] = ContextVar("answers", default=None)


@contextlib.contextmanager
def remembering() -> Iterator[None]:
    token = _answers.set({})
    try:
        yield
    finally:
        _answers.reset(token)


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Inside `remembering`, the function is called once for the same arguments."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        answers, key = _answers.get(), (function, arguments, *keywords.items())
        if answers is None:
            return function(*arguments, **keywords)
        if key not in answers:
            answers[key] = function(*arguments, **keywords)
        return cast(T, answers[key])

    return call

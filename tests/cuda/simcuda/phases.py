"""Counting by `azsup.phase`."""

import contextlib
from unittest import mock

from simcuda import counts, timeline


@contextlib.contextmanager
def phase(name):
    """Count what happens in here under `name`."""
    timeline.catch_up()
    counts.begin(name)
    try:
        yield counts.now()
    finally:
        timeline.catch_up()
        with timeline.simulating():
            counts.end()


@contextlib.contextmanager
def following_azsup():
    from azsup.client.reporting import Phase

    enter, leave, open_now = Phase.__enter__, Phase.__exit__, {}

    def entered(self):
        open_now[self] = phase(self._facts["name"])
        open_now[self].__enter__()
        return enter(self)

    def left(self, *error):
        if counted := open_now.pop(self, None):
            counted.__exit__(None, None, None)
        return leave(self, *error)

    with mock.patch.multiple(Phase, __enter__=entered, __exit__=left):
        yield

"""Counting by `azsup.phase`."""

import contextlib
import weakref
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
    from azsup import Phase

    init, enter, leave = Phase.__init__, Phase.__enter__, Phase.__exit__
    names, open_now = weakref.WeakKeyDictionary(), {}

    def made(self, name, *args, **kwargs):
        names[self] = name
        init(self, name, *args, **kwargs)

    def entered(self):
        open_now[self] = phase(names[self])
        open_now[self].__enter__()
        return enter(self)

    def left(self, *error):
        if counted := open_now.pop(self, None):
            counted.__exit__(None, None, None)
        return leave(self, *error)

    with mock.patch.multiple(Phase, __init__=made, __enter__=entered, __exit__=left):
        yield


def rename(name, new_name):
    """File what has been counted under `name` elsewhere, and count on from nothing."""
    counts.phases[new_name].update(counts.phases.pop(name, {}))

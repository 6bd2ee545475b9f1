import signal
from types import SimpleNamespace

import pytest

from azsup.cli import follow


@pytest.mark.parametrize(("gap_s", "hurries"), [(0.002, False), (0.3, True)])
def test_a_ctrl_c_passed_on_by_a_wrapper_is_not_a_second_press(monkeypatch, gap_s, hurries):
    handlers, asked, clock = {}, [], iter([5.0, 5.0 + gap_s])
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    monkeypatch.setattr(follow, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(follow.requests, "stop", lambda _folder, hurry: asked.append(hurry))
    follow.StopOnSignal().attach("folder")
    for _ in range(2):
        handlers[signal.SIGINT](signal.SIGINT, None)
    monkeypatch.undo()
    assert asked == [False, hurries]

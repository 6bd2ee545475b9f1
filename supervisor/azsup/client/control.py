"""Safe points, checkpoints and live settings: how a script takes requests."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any, Callable

from azsup.client import link, reporting

# In order of urgency, so that ranks agree by taking the maximum.
_GO_ON, _PAUSE, _SAVE, _STOP = range(4)
_PAUSE_POLL_S = 0.05
_CHECK_IN_INTERVAL_S = 1.0


class Stopped(SystemExit):
    """Raised by `safe_point`, after saving, when the run is to stop. Uncaught, it exits quietly."""


class _Memory:
    stop_signalled = False
    checked_in_at = float("-inf")
    can_save = False
    save_request: str | None = None
    settings: dict[str, Any] | None = None
    checkpoint: Path | None = None


def request_stop() -> None:
    """Make the next safe point stop. For signal handlers."""
    _Memory.stop_signalled = True


def safe_point(
    save: Callable[[], object] | None = None, *, agree: Callable[[int], int] | None = None
) -> None:
    """Take requests here: wait while paused, call `save` when asked, raise `Stopped` to stop.

    Ranks that must act together pass `agree`, which returns the maximum of its argument over
    all of them.
    """
    if link.current is None and not _Memory.stop_signalled and agree is None:
        return
    _check_in(can_save=save is not None)
    paused = False
    while True:
        orders = link.orders()
        action = _action(orders, can_save=save is not None)
        if agree is not None:
            action = agree(action)
        if action == _GO_ON:
            return
        if action == _PAUSE:
            if not paused:
                link.report("paused")
            paused = True
            time.sleep(_PAUSE_POLL_S)
            continue
        paused = False
        if save is not None:
            save()
        if action == _STOP:
            raise Stopped(0)
        _Memory.save_request = _fresh_save_request(orders)
        link.report("save_done", request=_Memory.save_request)


def _fresh_save_request(orders: dict[str, Any]) -> str | None:
    # A rank that was told to save by another may hold orders from just before the request.
    if orders.get("save") in (None, _Memory.save_request):
        time.sleep(2 * _PAUSE_POLL_S)
        orders = link.orders()
    return orders.get("save")


def _action(orders: dict[str, Any], can_save: bool) -> int:
    if _Memory.stop_signalled or orders.get("state") == "stop":
        return _STOP
    if can_save and orders.get("save") not in (None, _Memory.save_request):
        return _SAVE
    return _PAUSE if orders.get("state") == "pause" else _GO_ON


def _check_in(can_save: bool) -> None:
    now = time.monotonic()
    if now - _Memory.checked_in_at >= _CHECK_IN_INTERVAL_S or can_save > _Memory.can_save:
        _Memory.checked_in_at = now
        _Memory.can_save |= can_save
        link.report("check_in", can_save=_Memory.can_save)


def live_settings() -> dict[str, Any]:
    """The values given with `azsup set`. Reading them marks them as applied."""
    values = dict(link.orders().get("settings", {}))
    if values != _Memory.settings:
        _Memory.settings = dict(values)
        link.report("settings", values=values)
    return values


def checkpoint_dir() -> Path:
    """Where to save. Outside a run it is `./checkpoints`, created on first use."""
    folder = Path(link.current.run_dir if link.current else ".", "checkpoints")
    folder.mkdir(exist_ok=True)
    return folder


def saved(path: str | os.PathLike[str], *, step: int | None = None, best: bool = False) -> None:
    """Report a checkpoint once it is whole. From then on, a crash is retried."""
    _Memory.checkpoint = Path(os.path.abspath(path))
    link.report(
        "checkpoint",
        path=str(_Memory.checkpoint),
        step=reporting.number_or_none("step", step) if link.current else None,
        best=bool(best),
        logged_step=reporting.last_step,
    )


def last_checkpoint() -> Path | None:
    """The newest checkpoint reported with `saved` that still exists, from any attempt."""
    if link.current is None:
        return None
    known = [_Memory.checkpoint, *map(Path, reversed(link.orders().get("checkpoints", [])))]
    return next((path for path in known if path is not None and path.exists()), None)

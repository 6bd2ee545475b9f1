"""Where each step's time goes. `runs/step_times.py` reads what this writes.

The loop's thread is cut into stretches by marks, and each stretch is of one kind. On a GPU a mark
is a CUDA event, so a stretch is what the card spent on it, or spent waiting for it. Events are
polled, and never waited for. Counting starts after the first update: all before is start-up.
"""

from __future__ import annotations

import json
import sys
import time
from collections import deque
from typing import Any

from ..client import link
from . import STARTED_AT, hooks, position, steps

DATA, FORWARD, BACKWARD, OPTIMIZER = "data", "forward", "backward", "optimizer"
SAVING, EVALUATION, OTHER, SHUTDOWN = "saving", "evaluation", "other", "shutdown"

# A record sums up a window, which grows with the run's age so that a month stays small.
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S, _WINDOW_OF_AGE = 1.0, 300.0, 0.01
_OTHER_RANKS_LONGER = 8
_MAYBE_PAUSED_S = 0.2
_MOST_PENDING = 10_000


class _Line:
    marked_at: float | None = None
    not_counted_s = 0.0  # How far the run's clock, which stops for a pause, is behind ours.
    activity: str | None = None  # Overrides the kind of every stretch.
    evaluating = False
    evaluated: Any = None  # The module whose `eval()` began that.
    after_batch = False
    module_hook: Any = None
    workers: int | None = None
    asked_workers: int | None = None


class _Gpu:
    previous: Any = None
    pending: deque[tuple[str, float, float, Any]] = deque()  # noqa: RUF012 - kind, host, pause, event
    spare: list[Any] = []  # noqa: RUF012


class _Window:
    first_at = 0.0
    ends_at = 0.0
    start_s = 0.0
    steps = 0
    seconds: dict[str, float] = {}  # noqa: RUF012


def attach(torch: Any) -> None:
    steps.before_batch.add(_before_batch)
    steps.after_batch.add(_after_batch)
    steps.before_backward.add(_before_backward)
    steps.after_backward.add(_after_backward)
    steps.after_update.add(_after_update)
    steps.skipped_update.add(_after_update)
    hooks.wrap(torch.nn.Module, "eval", before=_on_eval)
    hooks.wrap(torch.nn.Module, "train", before=_on_train)
    hooks.at_exit(_finish)


def switch(activity: str | None) -> str | None:
    """Count all time as this kind, until the next switch. Returns the one before."""
    before = _Line.activity
    if _Line.marked_at is not None and steps.is_loop():
        if activity != before:
            _mark(OTHER)
        _Line.activity = activity
    return before


def _before_batch(iterator: Any) -> None:
    _Line.evaluating = _is_still_evaluating()
    _mark(OTHER)
    _Line.evaluating = _Line.evaluating or not steps.torch.is_grad_enabled()
    _Line.asked_workers = getattr(iterator, "_num_workers", None)


def _is_still_evaluating() -> bool:
    module = _Line.evaluated
    if _Line.evaluating and (module.training if module else steps.torch.is_grad_enabled()):
        _mark(EVALUATION)
        _Line.evaluated = None
        return False
    return _Line.evaluating


def _after_batch(_: object, batch: object) -> None:
    _mark(DATA)
    _Line.after_batch = batch is not None
    if batch is not None and not _Line.evaluating:
        _stop_watching_modules()
    _end_window_if_due()


def _before_backward(_: object) -> None:
    _Line.evaluating, _Line.evaluated = False, None
    _Line.workers = _Line.asked_workers if _Line.after_batch else _Line.workers
    _stop_watching_modules()
    _mark(FORWARD)


def _after_backward(_: object) -> None:
    _mark(BACKWARD)


def _after_update(_: object) -> None:
    if _Line.marked_at is None:
        _begin()
    else:
        _mark(OPTIMIZER)  # With what prepares its gradients: clipping and unscaling.
        _Window.steps += steps.turn() == 1
        _end_window_if_due()
    _Line.after_batch = False
    if _Line.workers is None:
        _watch_modules()


def _on_eval(module: Any) -> None:
    if steps.is_loop() and _Line.marked_at is not None:
        if not _Line.evaluating:
            _mark(FORWARD if _Line.after_batch else OTHER)
        _Line.evaluating, _Line.evaluated = True, module


def _on_train(module: Any, mode: bool = True) -> None:
    if mode and not steps.is_compiling() and module is _Line.evaluated and steps.is_loop():
        _mark(EVALUATION)
        _Line.evaluating, _Line.evaluated = False, None
        if _Line.workers is None:
            _watch_modules()


def _watch_modules() -> None:
    """With no DataLoader to say where the forward pass begins, the next call of a module does.

    The hook takes itself off at once. `torch.compile` cannot work with one, and there the forward
    pass is all that comes before the backward pass.
    """
    dynamo = sys.modules.get("torch._dynamo.convert_frame")
    has_compiled = dynamo is not None and getattr(dynamo, "FRAME_COUNTER", 1)
    if _Line.module_hook is None and not has_compiled:
        register = steps.torch.nn.modules.module.register_module_forward_pre_hook
        _Line.module_hook = register(_on_module)


def _on_module(module: object, inputs: object) -> None:
    if not steps.is_compiling():
        _forward_begins()


@hooks.guarded
def _forward_begins() -> None:
    _stop_watching_modules()
    if steps.is_loop():
        _mark(OTHER)


def _stop_watching_modules() -> None:
    hook, _Line.module_hook = _Line.module_hook, None
    if hook is not None:
        hook.remove()


def _begin() -> None:
    now = _Line.marked_at = _Window.first_at = time.monotonic()
    _Window.start_s = link.clock()
    _Line.not_counted_s = now - _Window.start_s
    _Gpu.previous = None if steps.device is None else _record_event()
    _write(now, startup_s=round(now - STARTED_AT, 4))


def _mark(kind: str) -> None:
    """The stretch since the last mark was of this kind."""
    if _Line.marked_at is None:
        return
    now = time.monotonic()
    seconds, paused_s, _Line.marked_at = now - _Line.marked_at, 0.0, now
    if seconds > _MAYBE_PAUSED_S:
        behind_s = now - link.clock()
        paused_s = min(seconds, max(0.0, behind_s - _Line.not_counted_s))
        _Line.not_counted_s = behind_s
    kind = _Line.activity or (EVALUATION if _Line.evaluating else kind)
    if _Gpu.previous is None or len(_Gpu.pending) > _MOST_PENDING:
        _add(kind, seconds - paused_s)
    else:
        _poll()
        _Gpu.pending.append((kind, seconds, paused_s, _record_event()))


def _add(kind: str, seconds: float) -> None:
    _Window.seconds[kind] = _Window.seconds.get(kind, 0.0) + max(0.0, seconds)


def _record_event() -> Any:
    cuda = steps.torch.cuda
    event = _Gpu.spare.pop() if _Gpu.spare else cuda.Event(enable_timing=True)
    event.record(cuda.current_stream(steps.device))
    return event


def _poll() -> None:
    while _Gpu.pending and _Gpu.pending[0][3].query():
        kind, _, paused_s, event = _Gpu.pending.popleft()
        _add(kind, _Gpu.previous.elapsed_time(event) / 1000 - paused_s)
        _Gpu.spare.append(_Gpu.previous)
        _Gpu.previous = event


def _end_window_if_due() -> None:
    if _Line.marked_at is not None and _Line.marked_at >= _Window.ends_at:
        _write(_Line.marked_at)


def _write(now: float, **more: float) -> None:
    end_s = link.clock()
    record = {
        "attempt": position.attempt(),
        "rank": link.rank(),
        "time": round(time.time(), 3),
        "start_s": round(_Window.start_s, 4),
        "end_s": round(end_s, 4),
        "step": position.step,
        "steps": _Window.steps,
        **{f"{kind}_s": round(seconds, 5) for kind, seconds in _Window.seconds.items()},
        "on_gpu": _Gpu.previous is not None,
        "num_workers": _Line.workers,
        **more,
    }
    if link.current:
        link.current.append("step_times", json.dumps(record, separators=(",", ":")))
    longest_s = _LONGEST_WINDOW_S * (_OTHER_RANKS_LONGER if link.rank() else 1)
    window_s = min(longest_s, (now - _Window.first_at) * _WINDOW_OF_AGE)
    _Window.ends_at = now + max(_SHORTEST_WINDOW_S, window_s)
    _Window.start_s, _Window.steps, _Window.seconds = end_s, 0, {}


def _finish() -> None:
    if _Line.marked_at is None:
        return
    # The card may have failed or hung, so the last few stretches go by the host's clock.
    previous, _Gpu.previous = _Gpu.previous, None
    while _Gpu.pending:
        kind, seconds, paused_s, _ = _Gpu.pending.popleft()
        _add(kind, seconds - paused_s)
    _mark(SHUTDOWN)
    _Gpu.previous = previous
    _write(_Line.marked_at)
    _Line.marked_at = None

"""Where each step's time goes. `runs/step_times.py` reads what this writes.

The loop's thread is cut into stretches by marks, and each stretch is of one kind. On a GPU a mark
is a CUDA event, so a stretch is what the card spent on it, or spent waiting for it. Events are
polled, and never waited for. Counting starts after the first update: all before is start-up.
"""

from __future__ import annotations

import json
import sys
import time
from collections import defaultdict, deque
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
    seconds: dict[str, float] = defaultdict(float)  # noqa: RUF012


_line = _Line()
_gpu = _Gpu()
_window = _Window()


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
    before = _line.activity
    if _line.marked_at is not None and steps.is_loop():
        if activity != before:
            _mark(OTHER)
        _line.activity = activity
    return before


def _before_batch(iterator: Any) -> None:
    with_grad, module = steps.torch.is_grad_enabled(), _line.evaluated
    _mark(OTHER)
    if not with_grad:
        _line.evaluating = True
    elif _line.evaluating and (module is None or module.training):
        _line.evaluating, _line.evaluated = False, None  # Lightning does not call `train()`.


def _after_batch(iterator: Any, batch: object) -> None:
    _mark(DATA)
    _line.after_batch = batch is not None
    _line.asked_workers = iterator._num_workers
    if _line.evaluating:
        _end_window_if_due()
    elif _line.module_hook is not None and batch is not None:
        _stop_watching_modules()


def _before_backward(_: object) -> None:
    _line.evaluating, _line.evaluated = False, None
    if _line.after_batch:
        _line.workers = _line.asked_workers
    if _line.module_hook is not None:
        _stop_watching_modules()
    _mark(FORWARD)


def _after_backward(_: object) -> None:
    _mark(BACKWARD)


def _after_update(_: object) -> None:
    if _line.marked_at is None:
        _begin()
    else:
        _mark(OPTIMIZER)  # With what prepares its gradients: clipping and unscaling.
        _window.steps += steps.turn() == 1
        _end_window_if_due()
    _line.after_batch = False
    if _line.workers is None:
        _watch_modules()


def _on_eval(module: Any) -> None:
    if steps.is_loop() and _line.marked_at is not None:
        if not _line.evaluating:
            _mark(FORWARD if _line.after_batch else OTHER)
        _line.evaluating, _line.evaluated = True, module


def _on_train(module: Any, mode: bool = True) -> None:
    if mode and not steps.is_compiling() and module is _line.evaluated and steps.is_loop():
        _mark(EVALUATION)
        _line.evaluating, _line.evaluated = False, None
        if _line.workers is None:
            _watch_modules()


def _watch_modules() -> None:
    """With no DataLoader to say where the forward pass begins, the next call of a module does.

    The hook takes itself off at once. `torch.compile` cannot work with one, and there the forward
    pass is all that comes before the backward pass.
    """
    dynamo = sys.modules.get("torch._dynamo.convert_frame")
    has_compiled = dynamo is not None and vars(dynamo).get("FRAME_COUNTER") != 0
    if _line.module_hook is None and not has_compiled:
        register = steps.torch.nn.modules.module.register_module_forward_pre_hook
        _line.module_hook = register(_on_module)


def _on_module(module: object, inputs: object) -> None:
    if not steps.is_compiling():
        _forward_begins()


@hooks.guarded
def _forward_begins() -> None:
    _stop_watching_modules()
    if steps.is_loop():
        _mark(OTHER)


def _stop_watching_modules() -> None:
    hook, _line.module_hook = _line.module_hook, None
    if hook is not None:
        hook.remove()


def _begin() -> None:
    now = _line.marked_at = _window.first_at = time.monotonic()
    _window.start_s = link.clock()
    _line.not_counted_s = now - _window.start_s
    _gpu.previous = None if steps.device is None else _record_event()
    _write(now, startup_s=round(now - STARTED_AT, 4))


def _mark(kind: str) -> None:
    """The stretch since the last mark was of this kind."""
    if _line.marked_at is None:
        return
    now = time.monotonic()
    seconds, paused_s, _line.marked_at = now - _line.marked_at, 0.0, now
    if seconds > _MAYBE_PAUSED_S:
        behind_s = now - link.clock()
        paused_s = min(seconds, max(0.0, behind_s - _line.not_counted_s))
        _line.not_counted_s = behind_s
    kind = _line.activity or (EVALUATION if _line.evaluating else kind)
    if _gpu.previous is None or len(_gpu.pending) > _MOST_PENDING:
        _window.seconds[kind] += seconds - paused_s
    else:
        _poll()
        _gpu.pending.append((kind, seconds, paused_s, _record_event()))


def _add(kind: str, seconds: float) -> None:
    _window.seconds[kind] += max(0.0, seconds)


def _record_event() -> Any:
    cuda = steps.torch.cuda
    event = _gpu.spare.pop() if _gpu.spare else cuda.Event(enable_timing=True)
    event.record(cuda.current_stream(steps.device))
    return event


def _poll() -> None:
    while _gpu.pending and _gpu.pending[0][3].query():
        kind, _, paused_s, event = _gpu.pending.popleft()
        _add(kind, _gpu.previous.elapsed_time(event) / 1000 - paused_s)
        _gpu.spare.append(_gpu.previous)
        _gpu.previous = event


def _end_window_if_due() -> None:
    if _line.marked_at is not None and _line.marked_at >= _window.ends_at:
        _write(_line.marked_at)


def _write(now: float, **more: float) -> None:
    end_s = link.clock()
    record = {
        "attempt": position.attempt(),
        "rank": link.rank(),
        "time": round(time.time(), 3),
        "start_s": round(_window.start_s, 4),
        "end_s": round(end_s, 4),
        "step": position.step,
        "steps": _window.steps,
        **{f"{kind}_s": round(seconds, 5) for kind, seconds in _window.seconds.items()},
        "on_gpu": _gpu.previous is not None,
        "num_workers": _line.workers,
        **more,
    }
    if link.current:
        link.current.append("step_times", json.dumps(record, separators=(",", ":")))
    longest_s = _LONGEST_WINDOW_S * (_OTHER_RANKS_LONGER if link.rank() else 1)
    window_s = min(longest_s, (now - _window.first_at) * _WINDOW_OF_AGE)
    _window.ends_at = now + max(_SHORTEST_WINDOW_S, window_s)
    _window.start_s, _window.steps, _window.seconds = end_s, 0, defaultdict(float)


def _finish() -> None:
    if _line.marked_at is None:
        return
    # The card may have failed or hung, so the last few stretches go by the host's clock.
    previous, _gpu.previous = _gpu.previous, None
    while _gpu.pending:
        kind, seconds, paused_s, _ = _gpu.pending.popleft()
        _add(kind, seconds - paused_s)
    _mark(SHUTDOWN)
    _gpu.previous = previous
    _write(_line.marked_at)
    _line.marked_at = None

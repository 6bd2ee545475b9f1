"""The metrics that any PyTorch loop has: loss, learning rate, steps a second and GPU memory.

The loss is the sum of what was given to `backward` since the last update. A step's second
optimiser has `loss_2` and `lr_2`. Each value is that of the step which its record names.
"""

from __future__ import annotations

import time
from typing import Any

from ..client import link
from . import hooks, metrics, position, steps

SOURCE = "inferred"

# Early steps are all recorded. Later ones are sampled, ever more thinly as the run ages.
_EVERY_STEP_UNTIL = 1000
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S, _INTERVAL_OF_AGE = 0.2, 120.0, 1 / 2000
_OTHER_RANKS_SLOWER = 8
_RATE_INTERVAL_S = 1.0


class _State:
    began_at = 0.0
    steps = 0
    recorded_at = 0.0
    recording = True
    loss: Any = None
    lr: Any = None
    unrecorded: list[tuple[int | None, dict[str, Any]]] = []  # noqa: RUF012 - of the latest step
    rate_from: tuple[int, float] | None = None  # Steps, and the run's clock.
    updated_at = 0.0
    rate_due_at = 0.0


def attach(_: object) -> None:
    steps.before_backward.add(_add_loss)
    steps.before_update.add(_note_lr)
    steps.after_update.add(_record)
    steps.skipped_update.add(_note_lr)
    steps.skipped_update.add(_record)
    steps.before_batch.add(_show_life)
    steps.boundary.add(_decide)
    hooks.at_exit(_record_last)


def _show_life(_: object) -> None:
    position.show_life()
    metrics.send_ready()


def _decide() -> None:
    now = time.monotonic()
    interval_s = (now - _State.began_at) * _INTERVAL_OF_AGE
    if interval_s > _LONGEST_INTERVAL_S:
        interval_s = min(
            interval_s, _LONGEST_INTERVAL_S * (_OTHER_RANKS_SLOWER if link.rank() else 1)
        )
    interval_s = max(_SHORTEST_INTERVAL_S, interval_s)
    _State.recording = _State.steps < _EVERY_STEP_UNTIL or now - _State.recorded_at >= interval_s


def _add_loss(loss: Any) -> None:
    # On the CPU each step's is read, since any step may turn out to be the last.
    if loss is not None and (_State.recording or loss.is_cpu):
        value = metrics.number(loss)
        if value is not None:
            _State.loss = value if _State.loss is None else _State.loss + value


def _note_lr(optimizer: Any) -> None:
    lr = optimizer.param_groups[0].get("lr")
    _State.lr = lr if type(lr) is float else metrics.number(lr) if _State.recording else None


def _record(_: object) -> None:
    now, turn = time.monotonic(), steps.turn()
    if turn == 1:
        position.advance(steps.number)
        _State.steps, _State.updated_at, _State.unrecorded = _State.steps + 1, now, []
        _State.began_at = _State.began_at or now
    loss, _State.loss = _State.loss, None
    suffix = "" if turn == 1 else f"_{turn}"
    values = {"loss" + suffix: loss, "lr" + suffix: _State.lr}
    if not _State.recording:
        _State.unrecorded.append((position.step, values))
        metrics.send_ready()
        return
    _State.recorded_at = now
    if turn == 1 and now >= _State.rate_due_at:
        _State.rate_due_at = now + _RATE_INTERVAL_S
        values.update(_speed_and_memory(link.clock()))
    _write(position.step, values)


def _speed_and_memory(now_s: float) -> dict[str, float]:
    values, before = {}, _State.rate_from
    _State.rate_from = _State.steps, now_s
    if before is not None and _State.steps > before[0] and now_s > before[1]:
        values["steps_per_s"] = round((_State.steps - before[0]) / (now_s - before[1]), 6)
    if steps.device is not None:
        peak_bytes = steps.torch.cuda.max_memory_allocated(steps.device)
        values["peak_gpu_mib"] = round(peak_bytes / 2**20, 3)
    return values


def _write(step: int | None, values: dict[str, Any]) -> None:
    shared = ("lr", "steps_per_s") if link.rank() else ()  # Rank 0 has said those.
    kept = {k: v for k, v in values.items() if v is not None and not k.startswith(shared)}
    if kept:
        metrics.write(SOURCE, step, kept)


def _record_last() -> None:
    unrecorded, _State.unrecorded = _State.unrecorded, []
    if not _State.steps:
        return
    # A loop of under a second has had no rate yet.
    if _State.rate_from is not None and _State.rate_from[0] == 1:
        updated_s = link.clock() - (time.monotonic() - _State.updated_at)
        unrecorded.append((position.step, _speed_and_memory(updated_s)))
    for step, values in unrecorded:
        _write(step, values)

"""The numbers that the guard judges. They stay on the device until they are fetched together."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import steps
from . import objects
from .good_copy import GoodCopy, local

LOSS, BUFFERS, GRADIENT = "the loss", "a running statistic", "the gradient's norm"


class Reading(NamedTuple):
    step: int
    what: str
    source: int  # Each optimiser's numbers have a history of their own.
    value: Any


def of_update(optimizer: Any, losses: list[Any], skipped: bool) -> list[Reading]:
    """The gradients of an update that a GradScaler skips overflowed, which is ordinary."""
    torch, values = steps.torch, []
    if losses:
        each = [local(loss).reshape(()) for loss in losses]
        values.append((LOSS, each[0] if len(each) == 1 else torch.stack(each).abs().max()))
    gradients = [p.grad for p in objects.parameters_of(optimizer) if p.grad is not None]
    if gradients and not skipped:
        norm = _norm([each._values() if each.is_sparse else local(each) for each in gradients])
        # A fused optimiser is handed the gradients still scaled, and skips an overflow itself.
        if getattr(optimizer, "grad_scale", None) is not None:
            norm = norm / optimizer.grad_scale.reshape(())
        if getattr(optimizer, "found_inf", None) is not None:
            norm = norm.masked_fill(optimizer.found_inf.reshape(()) > 0, 0.0)
        values.append((GRADIENT, norm))
    return [Reading(steps.number, what, id(optimizer), value) for what, value in values]


def statistics_of(good: GoodCopy) -> set[object]:
    """The buffers to watch. Masks and tables have more dimensions, or are infinite on purpose."""
    flat = {k: b for k, b in good.buffers() if b.dim() == 1 and b.is_floating_point()}
    infinite = fetch([local(each).isinf().any().float() for each in flat.values()])
    return {key for key, flag in zip(flat, infinite) if not flag}


def of_buffers(good: GoodCopy, watched: set[object]) -> list[Reading]:
    """BatchNorm hides an outlier from the loss and the gradient, but keeps it in its statistics."""
    buffers = [local(buffer) for key, buffer in good.buffers() if key in watched]
    if not buffers:
        return []
    device = buffers[0].device
    joined = steps.torch.cat(
        [each if each.device == device else each.to(device) for each in buffers]
    )
    return [Reading(steps.number, BUFFERS, 0, joined.abs().max())]


def _norm(tensors: list[Any]) -> Any:
    torch = steps.torch
    if all(each.is_cpu and each.dtype is torch.float32 for each in tensors):
        flat = [each.reshape(-1) for each in tensors]  # BLAS is several times faster than `norm`.
        return torch.stack([torch.dot(each, each) for each in flat]).sum().sqrt()
    norms = torch._foreach_norm(tensors)
    return torch.stack([each.to(norms[0].device, torch.float32) for each in norms]).norm()


def fetch(values: list[Any]) -> list[float]:
    """With one wait for the device."""
    device = next((each.device for each in values if not each.is_cpu), None)
    if device is None:
        return [abs(each.item()) for each in values]
    joined = steps.torch.stack([each.to(device, steps.torch.float32) for each in values])
    return [abs(each) for each in joined.tolist()]

"""Loss scaling for fp16."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from azsup_trainers.common.device import Compute

_GROWTH = 2 ** (1 / 2000)
_LARGEST = 2.0**24


class LossScaler:
    """Halves its factor after an overflow, and doubles it over 2,000 steps without one.

    Unlike torch's `GradScaler` it needs no optimiser object, and all its state is one tensor on
    the device, so a CUDA graph can hold it. In any other precision than fp16 it does nothing.
    """

    def __init__(self, compute: Compute, initial: float = 2.0**16) -> None:
        needed = compute.precision == "fp16"
        self.factor = torch.full((), initial, device=compute.device) if needed else None

    def scale(self, loss: Tensor) -> Tensor:
        return loss if self.factor is None else loss * self.factor

    def unscale(self, grads: Sequence[Tensor]) -> None:
        if self.factor is not None:
            torch._foreach_mul_(list(grads), self.factor.reciprocal())

    def update(self, skipped: Tensor) -> None:
        """After each step. `skipped` is 1 if its gradient was not finite, and else 0."""
        if self.factor is not None:
            self.factor.mul_(torch.where(skipped > 0, 0.5, _GROWTH)).clamp_(max=_LARGEST)

    def state_dict(self) -> dict[str, float]:
        return {} if self.factor is None else {"scale": self.factor.item()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Also takes a `GradScaler`'s, and one that was saved in another precision."""
        if self.factor is not None and "scale" in state:
            self.factor.fill_(state["scale"])

"""How a device computes a step's gradients."""

from collections.abc import Callable, Sequence

from torch import Tensor

from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.transformer.model.ops import Ops


class Backend:
    """One micro-batch after another, with operations that run on any device."""

    at_once = 1
    """Micro-batches that it works on at once."""

    def ops(self, dropout: float = 0.0, seed: int | None = None) -> Ops:
        return Ops(dropout, seed)

    def backward(
        self,
        forwards: Sequence[Callable[[], Tensor]],
        weight: Tensor,
        into: list[Tensor],
        safe_point: SafePoint,
    ) -> list[Tensor]:
        """Add `weight` times each loss's gradient to the `.grad` of `into`. Returns the losses."""
        losses: list[Tensor] = []
        for forward in forwards:
            if losses:
                safe_point()
            loss = forward()
            loss.backward(weight)
            losses.append(loss.detach())
        return losses

    def close(self) -> None:
        pass

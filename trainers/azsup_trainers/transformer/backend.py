"""How a device computes a step's gradients."""

from collections.abc import Callable, Sequence

from torch import Tensor

from azsup_trainers.transformer.ops import Ops

Tick = Callable[[], None]
"""Called between pieces of work. The place for a safe point, so it may raise."""


class Backend:
    """One micro-batch after another, with operations that run on any device."""

    lanes = 1
    """Micro-batches that it works on at once."""

    def ops(self, dropout: float = 0.0, seed: int | None = None) -> Ops:
        return Ops(dropout, seed)

    def backward(
        self,
        forwards: Sequence[Callable[[], Tensor]],
        weight: Tensor,
        into: list[Tensor],
        tick: Tick,
    ) -> list[Tensor]:
        """Add `weight` times each loss's gradient to the `.grad` of `into`. Returns the losses."""
        losses: list[Tensor] = []
        for forward in forwards:
            if losses:
                tick()
            loss = forward()
            loss.backward(weight)
            losses.append(loss.detach())
        return losses

    def close(self) -> None:
        pass

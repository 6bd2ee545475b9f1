"""Muon (Jordan et al., 2024): momentum, with each matrix's update made orthogonal.

torch's own works a matrix at a time and in bf16, and on a CPU either costs more than the batch.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import cast

import torch
from torch import Tensor

_ITERATIONS = 4
_QUINTIC = 3.4445, -4.7750, 2.0315  # Steep at 0, and keeps values near 1 there.


class Muon:
    """Weights of one shape are updated together. Nothing here waits for the device.

    With `rms`, an update's entries have about that size times the rate; 0.2 lets Muon and Adam
    share a learning rate. `dtype` and `tight` go to `orthogonalised`.
    """

    def __init__(
        self,
        weights: Iterable[Tensor],
        momentum: float,
        *,
        rms: float | None = None,
        dtype: torch.dtype = torch.float32,
        tight: bool = False,
    ) -> None:
        self._groups: dict[str, list[Tensor]] = defaultdict(list)
        for weight in weights:
            self._groups[shape_key(weight.shape)].append(weight)
        self._momentum, self._rms, self._dtype, self._tight = momentum, rms, dtype, tight
        self._momenta: dict[str, Tensor] = {}

    @torch.no_grad()
    def step(
        self, rate: Tensor | float, weight_decay: float, skipped: Tensor | float = 0.0
    ) -> None:
        """With `skipped` 1, nothing changes, as with a fused optimiser's `found_inf`.

        It takes the gradients away, so that an optimiser stepping after it leaves these alone.
        """
        taken = 1 - skipped
        rate = rate * taken
        for key, weights in self._groups.items():
            grads = torch.stack([cast(Tensor, weight.grad) for weight in weights])
            grads = grads.flatten(2).nan_to_num_(0, 0, 0)  # An overflow in fp16 is normal.
            if key not in self._momenta:
                self._momenta[key] = torch.zeros_like(grads)
            momentum = self._momenta[key].lerp_(grads, (1 - self._momentum) * taken)
            nesterov = grads.lerp_(momentum, self._momentum)
            updates = orthogonalised(nesterov, self._dtype, self._tight)
            updates *= rate * (self._rms * math.sqrt(max(grads.shape[1:])) if self._rms else 1.0)
            torch._foreach_mul_(weights, 1 - rate * weight_decay)
            torch._foreach_sub_(weights, updates.unflatten(2, weights[0].shape[1:]).unbind())
            for weight in weights:
                weight.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """Each shape's momenta, [count, rows, the rest], by `shape_key`. These are not copies."""
        return dict(self._momenta)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._momenta = {key: each.to(self._groups[key][0].device) for key, each in state.items()}


def shape_key(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def orthogonalised(
    matrices: Tensor, dtype: torch.dtype = torch.float32, tight: bool = False
) -> Tensor:
    """[count, rows, columns] with singular values near 1, by Newton-Schulz iteration in `dtype`.

    `tight` bounds the largest one more closely than the norm does, which is worth an iteration.
    """
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + (1e-12 if tight else 1e-7))).to(dtype)
    gram = x @ x.mT
    if tight:
        bound = gram.norm(dim=(1, 2), keepdim=True) + 1e-12
        x, gram = x / bound.sqrt(), gram / bound
    a, b, c = _QUINTIC
    for iteration in range(_ITERATIONS):
        if iteration:
            gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if tall else x).float()

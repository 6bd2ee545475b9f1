"""Muon: momentum, with each matrix's update made orthogonal.

torch's own works in bf16, which a CPU without it emulates very slowly, and a matrix at a time.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_ITERATIONS = 4
_QUINTIC = 3.4445, -4.7750, 2.0315  # Steep at 0, and keeps values near 1 there.
_ADAM_RMS = 0.2  # An update this large lets Muon and Adam share one learning rate.


class Muon(torch.optim.Optimizer):
    found_inf: Tensor
    """Set before a step, as for a fused optimiser: 1 leaves everything as it is."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": same} for same in by_shape.values()]
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        taken = 1 - self.found_inf
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"] * taken
            grads = torch.stack([matrix.grad for matrix in matrices]).nan_to_num_(0, 0, 0)
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(grads)
            momentum = state["momentum"].lerp_(grads, (1 - _MOMENTUM) * taken)
            updates = orthogonalised(grads.lerp_(momentum, _MOMENTUM), self._dtype)  # Nesterov's.
            updates *= rate * (_ADAM_RMS * math.sqrt(max(grads.shape[1:])))
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(matrices, updates.unbind())


def orthogonalised(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """[count, rows, columns] with singular values near 1, by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    gram = x @ x.mT
    # This bounds the largest singular value more tightly than x's own norm, and saves an iteration.
    bound = gram.norm(dim=(1, 2), keepdim=True) + 1e-12
    x, gram = x / bound.sqrt(), gram / bound
    a, b, c = _QUINTIC
    for iteration in range(_ITERATIONS):
        if iteration:
            gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if tall else x).float()

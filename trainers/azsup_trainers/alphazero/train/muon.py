"""Muon (Jordan et al., 2024) for many small matrices.

torch's own works one matrix at a time and in bf16, and on a CPU either costs more than the batch.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ROUNDS = 4


def orthogonalised(matrices: Tensor) -> Tensor:
    """[matrix, rows, columns], with every singular value brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._groups: dict[str, list[nn.Parameter]] = defaultdict(list)
        for parameter in parameters:
            self._groups["x".join(map(str, parameter.shape))].append(parameter)
        self.momenta: dict[str, Tensor] = {}

    @torch.no_grad()
    def step(self, rate: float, weight_decay: float) -> None:
        """It takes the gradients away, so that an optimiser stepping after it skips these."""
        for shape, group in self._groups.items():
            gradients = torch.stack([each.grad for each in group if each.grad is not None])
            gradients = gradients.flatten(2).nan_to_num_(0, 0, 0)  # An overflow in fp16 is normal.
            if shape not in self.momenta:
                self.momenta[shape] = torch.zeros_like(gradients)
            momentum = self.momenta[shape] = self.momenta[shape].to(gradients.device)
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalised(gradients.lerp_(momentum, _MOMENTUM))
            for parameter, update in zip(group, updates, strict=True):
                parameter.mul_(1 - rate * weight_decay).sub_(
                    update.reshape_as(parameter), alpha=rate
                )
                parameter.grad = None

"""The optimiser of an ensemble's one flat tensor of weights."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from azsup_trainers.common.loss_scaler import LossScaler
from azsup_trainers.common.state_files import host_copy


class Adam:
    """Fused Adam on one tensor. Nothing in it waits for the device.

    In fp16 the caller multiplies its loss by `loss_scale`, and a step whose gradient overflowed is
    skipped.
    """

    def __init__(self, weights: Tensor, grad: Tensor, scaler: LossScaler | None = None) -> None:
        self._weights, self._grad = weights, grad
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._steps = weights.new_zeros(())
        self._scaler, self.loss_scale = scaler, scaler.factor if scaler else None

    def step(self, learning_rate: float) -> None:
        scale = self.loss_scale
        overflow = None if scale is None else self._grad.isfinite().all().logical_not().float()
        adam(
            [self._weights],
            [self._grad],
            [self._mean],
            [self._square],
            [],
            [self._steps],
            fused=True,
            capturable=self._weights.is_cuda,
            grad_scale=scale,
            found_inf=overflow,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        if self._scaler and overflow is not None:
            self._scaler.update(overflow)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {"mean": self._mean, "square": self._square, "steps": self._steps}
        return tensors if self.loss_scale is None else tensors | {"loss_scale": self.loss_scale}

    def state_dict(self) -> dict[str, Tensor]:
        return {name: host_copy(tensor) for name, tensor in self.tensors().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self.tensors().items():
            tensor.copy_(state.get(name, tensor))  # The precision may differ from the saved run's.

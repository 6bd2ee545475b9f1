"""The candidate network and its updates."""

from typing import Any

import torch
from torch import Tensor, nn

from azsup_trainers.alphazero.network import Network, Shape, place
from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.alphazero.train.muon import Muon
from azsup_trainers.alphazero.train.replay import Batch
from azsup_trainers.common.device import Compute
from azsup_trainers.common.safe_points import SafePoint

_WARM_UP_STEPS = 30
_FINAL_RATE = 0.03
_ILLEGAL = -1e9


def rate_factor(steps: int, progress: float) -> float:
    """A short warm-up, level until the run is half done, and then falling in a line."""
    return min(1.0, (steps + 1) / _WARM_UP_STEPS) * min(1.0, max(_FINAL_RATE, 2 * (1 - progress)))


class Learner:
    def __init__(self, shape: Shape, compute: Compute) -> None:
        self._compute, self._boxes = compute, shape.rows * shape.cols
        self.network = place(Network(shape), compute.device)
        parameters = list(self.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [each for each in parameters if each.ndim > 1]},
            {"params": [each for each in parameters if each.ndim == 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        named = self.network.named_parameters()
        self._muon = Muon(each for name, each in named if each.ndim > 1 and "head" not in name)
        self._scaler = compute.grad_scaler()
        self.steps = 0

    def losses(self, features: Tensor, policies: Tensor, values: Tensor) -> Tensor:
        """[policy's cross-entropy, value's squared error for each box of the board]."""
        with self._compute.autocast():
            logits, predicted = self.network(features)
        drawn = features[:, : logits.shape[1]] == 0
        log_policies = logits.masked_fill(drawn, _ILLEGAL).log_softmax(1)
        policy_loss = -(policies * log_policies).sum(1).mean()
        return torch.stack([policy_loss, (predicted - values).square().mean() / self._boxes])

    def accumulate(self, batch: Batch, piece: int, safe_point: SafePoint) -> Tensor:
        """Find the batch's gradient, in pieces. Its `losses` stay on the device: nothing waits."""
        self._optimizer.zero_grad()
        tensors = [self._to_device(torch.from_numpy(array)) for array in batch]
        parts = []
        for features, policies, values in zip(*(t.split(piece) for t in tensors), strict=True):
            safe_point()
            losses = self.losses(features, policies, values) * (len(values) / len(batch.values))
            self._scaler.scale(losses.sum()).backward()
            parts.append(losses.detach())
        return torch.stack(parts).sum(0)

    def step(self, settings: AlphaZeroSettings, progress: float) -> None:
        factor = rate_factor(self.steps, progress)
        for group in self._optimizer.param_groups:
            group["lr"] = settings.learning_rate * factor
        self._optimizer.param_groups[0]["weight_decay"] = settings.weight_decay
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), settings.grad_clip, foreach=True)
        if settings.muon_rate:
            self._muon.step(settings.muon_rate * factor, settings.weight_decay)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self.steps += 1

    def _to_device(self, tensor: Tensor) -> Tensor:
        if self._compute.is_cuda:
            tensor = tensor.pin_memory()
        return tensor.to(self._compute.device, non_blocking=True)

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "muon": self._muon.momenta,
            "scaler": self._scaler.state_dict(),
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        # Moments are saved contiguous, and the fused step needs them laid out like their weights.
        for parameter, moments in self._optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self._muon.momenta = state["muon"]
        if state["scaler"]:  # Empty unless it was saved in fp16.
            self._scaler.load_state_dict(state["scaler"])
        self.steps = state["steps"]

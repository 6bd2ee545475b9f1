"""The actor: a Gaussian, squashed into [-1, 1] by tanh."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from azsup_trainers.common.device import Compute
from azsup_trainers.sac.networks import Ensemble
from azsup_trainers.sac.task import Floats

LOG_STD_RANGE = (-20.0, 2.0)
_LOG_PROB_OFFSET = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)


class Sample(NamedTuple):
    action: Tensor  # [batch, actions]
    log_prob: Tensor  # [batch, 1]
    spread: Tensor  # [batch, actions]: the noise, times the standard deviation
    unclamped: Tensor  # [batch, actions]: where the log of that deviation was within its range


def sample(output: Tensor, noise: Tensor) -> Sample:
    """Draw from the actor's output, [batch, mean and log std], with standard normal noise."""
    mean, raw_log_std = output.chunk(2, dim=1)
    log_std = raw_log_std.clamp(*LOG_STD_RANGE)
    spread = log_std.exp().mul_(noise)
    unsquashed = mean + spread
    # -log(1 - tanh(u)²) = 2 (u + softplus(-2u) - log 2), which stays finite when tanh saturates.
    terms = softplus(unsquashed * -2.0).add_(unsquashed).mul_(2.0)
    terms.sub_(log_std).addcmul_(noise, noise, value=-0.5).sub_(_LOG_PROB_OFFSET)
    return Sample(unsquashed.tanh_(), terms.sum(1, keepdim=True), spread, log_std == raw_log_std)


class Actor:
    def __init__(self, sizes: Sequence[int], compute: Compute) -> None:
        self.network = Ensemble(sizes, 1, compute)
        self._device = compute.device

    @classmethod
    def from_weights(cls, weights: dict[str, Any]) -> Self:
        """On the CPU, from a checkpoint's weights."""
        actor = cls(weights["actor_sizes"], Compute(torch.device("cpu"), "fp32"))
        actor.network.load(weights["actor"])
        return actor

    @torch.inference_mode()
    def act(self, observations: Floats, generator: torch.Generator | None = None) -> Floats:
        """The mean action or, given a generator, a random one."""
        noise = None
        if generator is not None:
            size = (len(observations), self.network.sizes[-1] // 2)
            noise = torch.randn(size, generator=generator, device=self._device)
        return self.actions(torch.from_numpy(observations).to(self._device), noise).cpu().numpy()

    def actions(self, observations: Tensor, noise: Tensor | None = None) -> Tensor:
        """`act` on the device, with standard normal noise of [batch, actions]."""
        mean, log_std = self.network(observations)[0].chunk(2, dim=1)
        if noise is not None:
            mean = mean.addcmul(log_std.clamp(*LOG_STD_RANGE).exp_(), noise)
        return mean.tanh()

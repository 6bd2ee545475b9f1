"""One SAC update (Haarnoja et al., 2018), with its gradients written out."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from azsup_trainers.common.device import Compute
from azsup_trainers.sac.networks import Adam, Ensemble, host_copy
from azsup_trainers.sac.policy import Actor, Sample, sample
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Shape

STATISTICS = ("critic_loss", "q", "entropy", "temperature")


class Rates(NamedTuple):
    """The settings that an update reads. All of them can change live."""

    learning_rate: float
    gamma: float
    tau: float
    target_entropy: float

    @classmethod
    def of(cls, settings: SacSettings) -> "Rates":
        return cls(settings.learning_rate, settings.gamma, settings.tau, settings.target_entropy)


class Learner:
    def __init__(self, shape: Shape, settings: SacSettings, compute: Compute) -> None:
        self.shape = shape
        hidden = [settings.hidden] * settings.layers
        self.actor = Actor([shape.observations, *hidden, 2 * shape.actions], compute)
        critic_sizes = [shape.observations + shape.actions, *hidden, 1]
        self.critics = Ensemble(critic_sizes, 2, compute)
        self.targets = Ensemble(critic_sizes, 2, compute)
        self.log_temperature = self.critics.flat.new_full((1,), math.log(settings.temperature))
        self._temperature_grad = torch.zeros_like(self.log_temperature)
        scaled = compute.precision == "fp16"
        self._optimisers = {
            "actor": Adam(self.actor.network.flat, self.actor.network.grad, scaled),
            "critics": Adam(self.critics.flat, self.critics.grad, scaled),
            "temperature": Adam(self.log_temperature, self._temperature_grad),
        }

    def initialise(self, generator: torch.Generator) -> None:
        self.actor.network.initialise(generator)
        self.critics.initialise(generator)
        self.targets.load(self.critics.flat)

    def update(self, batch: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        """Learn from rows of the replay buffer, and return `STATISTICS` without a host sync.

        `noise` is standard normal, [2 × batch, actions].
        """
        size = len(batch)
        observation, _, reward, continues, following = batch.split(self.shape.columns, dim=1)
        temperature = self.log_temperature.exp()

        # One pass of the actor serves both its own loss and the critics' target.
        output, trace = self.actor.network.forward(torch.cat([observation, following]))
        both = sample(output[0], noise)
        now = Sample(*(each[:size] for each in both))

        future = self.targets.forward(torch.cat([following, both.action[size:]], dim=1))[0].amin(0)
        future.addcmul_(both.log_prob[size:], temperature, value=-1.0)
        target = reward.addcmul(continues, future, value=rates.gamma)
        taken = batch[:, : self.shape.observations + self.shape.actions]
        error = self._update_critics(taken, target, rates)

        self._update_actor(observation, now, [each[:, :size] for each in trace], temperature, rates)

        entropy = now.log_prob.mean(0).neg_()
        torch.sub(entropy, rates.target_entropy * self.shape.actions, out=self._temperature_grad)
        self._optimisers["temperature"].step(rates.learning_rate)

        self.targets.flat.lerp_(self.critics.flat, rates.tau)
        self.targets.changed()
        return torch.cat([error.square_().mean().view(1), target.mean(0), entropy, temperature])

    def _update_critics(self, taken: Tensor, target: Tensor, rates: Rates) -> Tensor:
        """Minimise half of each critic's mean squared error."""
        optimiser = self._optimisers["critics"]
        q, trace = self.critics.forward(taken)
        error = q.sub_(target)  # [2, batch, 1]
        self.critics.backward(trace, _scaled(error / len(target), optimiser))
        optimiser.step(rates.learning_rate)
        self.critics.changed()
        return error

    def _update_actor(
        self,
        observation: Tensor,
        drawn: Sample,
        trace: list[Tensor],
        temperature: Tensor,
        rates: Rates,
    ) -> None:
        """Minimise the mean of temperature × log_prob − min(Q1, Q2)."""
        optimiser = self._optimisers["actor"]
        q, critic_trace = self.critics.forward(torch.cat([observation, drawn.action], dim=1))
        first_is_lower = q[0] <= q[1]
        is_lower = torch.stack([first_is_lower, ~first_is_lower]).float()
        q_slope = self.critics.input_gradient(critic_trace, is_lower, self.shape.observations)

        # With action = tanh(u): d action / du = 1 − action², and d log_prob / du = 2 action.
        mean_grad = drawn.action.square().sub_(1.0).mul_(q_slope)
        mean_grad.addcmul_(drawn.action, temperature, value=2.0)
        log_std_grad = (mean_grad * drawn.spread).sub_(temperature).mul_(drawn.unclamped)
        grad = torch.cat([mean_grad, log_std_grad], dim=1).div_(len(observation))
        self.actor.network.backward(trace, _scaled(grad[None], optimiser))
        optimiser.step(rates.learning_rate)
        self.actor.network.changed()

    def weights(self) -> dict[str, Any]:
        """A copy of what it takes to act, or to start another run from here."""
        return {
            "actor_sizes": list(self.actor.network.sizes),
            "actor": host_copy(self.actor.network.flat),
            "critics": host_copy(self.critics.flat),
            "log_temperature": host_copy(self.log_temperature),
        }

    def load_weights(self, weights: dict[str, Any]) -> None:
        self.actor.network.load(weights["actor"])
        self.critics.load(weights["critics"])
        self.targets.load(weights["critics"])
        self.log_temperature.copy_(weights["log_temperature"])

    def state(self) -> dict[str, Any]:
        optimisers = {name: each.state() for name, each in self._optimisers.items()}
        return self.weights() | {"targets": host_copy(self.targets.flat), "optimisers": optimisers}

    def load(self, state: dict[str, Any]) -> None:
        self.load_weights(state)
        self.targets.load(state["targets"])
        for name, optimiser in self._optimisers.items():
            optimiser.load(state["optimisers"][name])


def _scaled(grad: Tensor, optimiser: Adam) -> Tensor:
    return grad if optimiser.loss_scale is None else grad.mul_(optimiser.loss_scale)

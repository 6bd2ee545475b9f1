"""One SAC update (Haarnoja et al., 2018), with its gradients written out."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from azsup_trainers.common.device import Compute
from azsup_trainers.common.loss_scaler import LossScaler
from azsup_trainers.common.micro_batch import MicroBatch
from azsup_trainers.common.state_files import host_copy
from azsup_trainers.sac.adam import Adam
from azsup_trainers.sac.networks import Ensemble
from azsup_trainers.sac.policy import Actor, sample
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Shape

STATISTICS = ("critic_loss", "q", "entropy", "temperature")
_FIRST_LOSS_SCALE = 2.0**10
_Gradient = Callable[[slice, Tensor | float], Tensor]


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
    def __init__(
        self,
        shape: Shape,
        settings: SacSettings,
        compute: Compute,
        micro_batch: MicroBatch | None = None,
    ) -> None:
        self.shape, self._micro_batch, self.piece = shape, micro_batch, 0
        hidden = [settings.hidden] * settings.layers
        self.actor = Actor([shape.observations, *hidden, 2 * shape.actions], compute)
        critic_sizes = [shape.observations + shape.actions, *hidden, 1]
        self.critics = Ensemble(critic_sizes, 2, compute)
        self.targets = Ensemble(critic_sizes, 2, compute)
        self.log_temperature = self.critics.flat.new_full((1,), math.log(settings.temperature))
        self._temperature_grad = torch.zeros_like(self.log_temperature)
        self._optimizers = {
            name: Adam(network.flat, network.grad, LossScaler(compute, _FIRST_LOSS_SCALE))
            for name, network in (("actor", self.actor.network), ("critics", self.critics))
        }
        self._optimizers["temperature"] = Adam(self.log_temperature, self._temperature_grad)

    def initialise(self, generator: torch.Generator) -> None:
        self.actor.network.initialise(generator)
        self.critics.initialise(generator)
        self.targets.load(self.critics.flat)

    def update(self, batch: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        """Learn from rows of the replay buffer, and return `STATISTICS` without a host sync.

        `noise` is standard normal, [2, batch, actions].
        """
        temperature = self.log_temperature.exp()

        def for_critics(rows: slice, scale: Tensor | float) -> Tensor:
            return self._critic_gradient(batch[rows], noise[0, rows], temperature, rates, scale)

        def for_actor(rows: slice, scale: Tensor | float) -> Tensor:
            return self._actor_gradient(batch[rows], noise[1, rows], temperature, scale)

        loss_and_q = self._descend("critics", self.critics, for_critics, len(batch), rates)
        entropy = self._descend("actor", self.actor.network, for_actor, len(batch), rates)

        torch.sub(entropy, rates.target_entropy * self.shape.actions, out=self._temperature_grad)
        self._optimizers["temperature"].step(rates.learning_rate)

        self.targets.flat.lerp_(self.critics.flat, rates.tau)
        self.targets.changed()
        return torch.cat([loss_and_q, entropy, temperature])

    def _critic_gradient(
        self, rows: Tensor, noise: Tensor, temperature: Tensor, rates: Rates, scale: Tensor | float
    ) -> Tensor:
        """Of half of each critic's squared error. Returns the sums of that error and the target."""
        _, _, reward, continues, following = rows.split(self.shape.columns, dim=1)
        drawn = sample(self.actor.network.forward(following)[0][0], noise)
        future = self.targets.forward(torch.cat([following, drawn.action], dim=1))[0].amin(0)
        future.addcmul_(drawn.log_prob, temperature, value=-1.0)
        target = reward.addcmul(continues, future, value=rates.gamma)

        q, trace = self.critics.forward(rows[:, : self.shape.observations + self.shape.actions])
        error = q.sub_(target)  # [2, batch, 1]
        self.critics.backward(trace, error * scale)
        return torch.cat([error.square_().mean(0), target], dim=1).sum(0)

    def _actor_gradient(
        self, rows: Tensor, noise: Tensor, temperature: Tensor, scale: Tensor | float
    ) -> Tensor:
        """Of temperature × log_prob − min(Q1, Q2). Returns the sum of −log_prob."""
        observation = rows[:, : self.shape.observations]
        output, trace = self.actor.network.forward(observation)
        drawn = sample(output[0], noise)
        q, critic_trace = self.critics.forward(torch.cat([observation, drawn.action], dim=1))
        first_is_lower = q[0] <= q[1]
        is_lower = torch.stack([first_is_lower, ~first_is_lower]).float()
        q_slope = self.critics.input_gradient(critic_trace, is_lower, self.shape.observations)

        # With action = tanh(u): d action / du = 1 − action², and d log_prob / du = 2 action.
        mean_grad = drawn.action.square().sub_(1.0).mul_(q_slope)
        mean_grad.addcmul_(drawn.action, temperature, value=2.0)
        log_std_grad = (mean_grad * drawn.spread).sub_(temperature).mul_(drawn.unclamped)
        grad = torch.cat([mean_grad, log_std_grad], dim=1).mul_(scale)
        self.actor.network.backward(trace, grad[None])
        return drawn.log_prob.sum(0).neg_()

    def _descend(
        self, name: str, network: Ensemble, gradient: _Gradient, size: int, rates: Rates
    ) -> Tensor:
        """One step down the batch's mean gradient. Returns the means of what `gradient` sums."""
        optimizer = self._optimizers[name]
        scale = 1 / size if optimizer.loss_scale is None else optimizer.loss_scale / size

        def accumulate(piece: int) -> Tensor:
            if piece != self.piece:
                self.piece = piece
                for each in (self.actor.network, self.critics, self.targets):
                    each.free_buffers()
            sums = gradient(slice(0, piece), scale)
            for start in range(piece, size, piece):
                so_far = network.grad.clone()
                sums += gradient(slice(start, start + piece), scale)
                network.grad += so_far
            return sums

        sums = self._micro_batch.run(accumulate) if self._micro_batch else accumulate(size)
        optimizer.step(rates.learning_rate)
        network.changed()
        return sums.div_(size)

    def changing(self) -> Iterator[Tensor]:
        """The tensors that an update changes, and the next one reads."""
        for network in (self.actor.network, self.critics, self.targets):
            yield from network.copies()
        yield self.log_temperature
        for optimizer in self._optimizers.values():
            yield from optimizer.tensors().values()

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

    def state_dict(self) -> dict[str, Any]:
        optimizers = {name: each.state_dict() for name, each in self._optimizers.items()}
        return self.weights() | {"targets": host_copy(self.targets.flat), "optimisers": optimizers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_weights(state)
        self.targets.load(state["targets"])
        for name, optimizer in self._optimizers.items():
            optimizer.load_state_dict(state["optimisers"][name])

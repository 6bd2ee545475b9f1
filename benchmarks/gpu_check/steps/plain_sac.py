"""The SAC update that a tutorial would write: autograd, fp32, and a replay buffer on the host."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

_HIDDEN, _BATCH, _ROWS = 256, 256, 2_000
_GAMMA, _TAU, _RATE = 0.99, 0.005, 3e-4


def _mlp(inputs: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(_HIDDEN, outputs))


def plain_updates(observations: int, actions: int, device: str) -> Callable[[int], None]:
    """A function that does so many updates, and then waits for the device."""
    actor = _mlp(observations, 2 * actions).to(device)
    critics = nn.ModuleList(_mlp(observations + actions, 1) for _ in range(2)).to(device)
    targets = copy.deepcopy(critics)
    log_temperature = torch.zeros(1, device=device, requires_grad=True)
    for_actor, for_critics, for_temperature = (
        torch.optim.Adam(weights, _RATE)
        for weights in (actor.parameters(), critics.parameters(), [log_temperature])
    )
    rng, widths = np.random.default_rng(0), [observations, actions, 1, observations]
    replay = rng.uniform(-1, 1, (_ROWS, sum(widths))).astype(np.float32)

    def act(seen: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = actor(seen).chunk(2, 1)
        normal = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp(), validate_args=False)
        action = (raw := normal.rsample()).tanh()
        log_prob = normal.log_prob(raw) - (1 - action.square() + 1e-6).log()
        return action, log_prob.sum(1, keepdim=True)

    def values(pair: nn.ModuleList, seen: Tensor, action: Tensor) -> list[Tensor]:
        return [critic(torch.cat([seen, action], 1)) for critic in pair]

    def step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def update(count: int) -> None:
        for _ in range(count):
            batch = torch.from_numpy(replay[rng.integers(_ROWS, size=_BATCH)]).to(device)
            seen, action, reward, after = batch.split(widths, 1)
            temperature = log_temperature.detach().exp()
            with torch.no_grad():
                next_action, log_prob = act(after)
                future = torch.min(*values(targets, after, next_action)) - temperature * log_prob
                goal = reward + _GAMMA * future
            first, second = values(critics, seen, action)
            step(for_critics, ((first - goal).square() + (second - goal).square()).mean() / 2)
            action, log_prob = act(seen)
            worth = torch.min(*values(critics, seen, action))
            step(for_actor, (temperature * log_prob - worth).mean())
            step(for_temperature, -(log_temperature * (log_prob.detach() - actions)).mean())
            with torch.no_grad():
                for old, new in zip(targets.parameters(), critics.parameters(), strict=True):
                    old.lerp_(new, _TAU)
        log_temperature.item()

    return update

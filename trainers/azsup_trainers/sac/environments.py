"""Gymnasium environments, checked, with flat observations and actions in [-1, 1].

Workers import this, so it does without torch.
"""

import importlib.util
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from azsup.trainer import TrainerError, UserError
from azsup_trainers.sac.task import Experience, Floats, Shape

_MAX_OBSERVATIONS = 20_000


def check_name(name: str) -> None:
    """Refuse what can be refused without running any of the user's code."""
    if ":" not in name:
        with warnings.catch_warnings(action="ignore"):  # The trainer will show them.
            Environment(name).close()
    else:
        _find_module(name)


def _find_module(name: str) -> None:
    """Make the module of `module:Name-v0` importable, without importing it."""
    # Last, so that a file of the user's cannot hide a library.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    module = name.rpartition(":")[0]
    words = module.split(".")
    if not all(map(str.isidentifier, words)) or importlib.util.find_spec(words[0]) is None:
        raise UserError(
            f'env={name}: there is no module "{module}" in this folder or installed. '
            "For my_env.py, write env=my_env:Name-v0"
        )
    if module.endswith(".py"):
        raise UserError(f'env={name}: name the module without ".py"')


def _make(name: str) -> gym.Env[Any, Any]:
    if ":" in name:
        _find_module(name)
    try:
        return gym.make(name, disable_env_checker=True)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        raise UserError(f"env={name} needs something that is not installed: {error}") from None
    except gym.error.Error as error:
        raise UserError(
            f"env={name}: {str(error).rstrip('.? ')}. "
            "Give a Gymnasium id, pcb, or module:Name-v0 for one that your module registers"
        ) from None


class Environment:
    def __init__(self, name: str) -> None:
        self._name, self._env = name, _make(name)
        actions = self._env.action_space
        if not isinstance(actions, spaces.Box) or not np.issubdtype(actions.dtype, np.floating):
            raise UserError(
                f"env={name} has the action space {actions}, and SAC needs continuous actions "
                "(a Box of floats). Choose another, such as Pendulum-v1"
            )
        if not actions.is_bounded():
            raise UserError(
                f"env={name} has the unbounded action space {actions}. Give it finite bounds"
            )
        self._actions = actions
        self._middle = actions.high / 2 + actions.low / 2
        self._reach = actions.high / 2 - actions.low / 2
        self.shape = Shape(self._observation_size(), actions.low.size)
        self.has_time_limit = bool(self._env.spec and self._env.spec.max_episode_steps)

    def _observation_size(self) -> int:
        space = self._env.observation_space
        try:
            size = spaces.flatdim(space)
        except (ValueError, NotImplementedError):
            raise UserError(
                f"env={self._name} has the observation space {space}, which has no fixed size. "
                "Wrap it so that it gives a Box, or a Dict or Tuple of them"
            ) from None
        if size > _MAX_OBSERVATIONS:
            raise UserError(
                f"env={self._name} has {size:,} numbers in an observation, and the limit is "
                f"{_MAX_OBSERVATIONS:,}: images are not supported. Wrap it to give features"
            )
        return size

    def reset(self, seed: int | None = None) -> Floats:
        return self._flat(self._env.reset(seed=seed)[0], "reset")

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was truncated."""
        box = self._actions
        scaled = (self._middle + self._reach * action.reshape(box.shape)).astype(box.dtype)
        observation, reward, terminated, truncated, _ = self._env.step(
            np.minimum(np.maximum(scaled, box.low), box.high)
        )
        number = np.asarray(reward, dtype=np.float64).item()
        if not np.isfinite(number):
            raise self._not_finite(f"step() returned the reward {number}")
        return self._flat(observation, "step"), number, bool(terminated), bool(truncated)

    def close(self) -> None:
        self._env.close()

    def _flat(self, observation: Any, method: str) -> Floats:
        flat = np.array(spaces.flatten(self._env.observation_space, observation), np.float32)
        if flat.size != self.shape.observations:
            raise UserError(
                f"env={self._name}: {method}() returned {flat.size} numbers, but its "
                f"observation_space has {self.shape.observations}. Make them agree"
            )
        if not np.isfinite(flat).all():
            index = int(np.isfinite(flat).argmin())
            value = "NaN" if np.isnan(flat[index]) else flat[index]
            raise self._not_finite(f"{method}() returned an observation with {value} at [{index}]")
        return flat

    def _not_finite(self, what: str) -> TrainerError:
        return TrainerError(
            "non_finite",
            f"env={self._name}: {what}",
            "Mend the environment and resume; nothing was learned from that value",
        )


class Stepped(NamedTuple):
    experience: Experience
    observations: Floats  # What to act on next: after an episode's end, the start of a new one.


class Batch:
    """Environments that step together, and start again when they end."""

    def __init__(self, name: str, seeds: Sequence[int]) -> None:
        self._envs = [Environment(name) for _ in seeds]
        self.observations = np.stack(
            [env.reset(seed) for env, seed in zip(self._envs, seeds, strict=True)]
        )
        self._returns = [0.0] * len(seeds)

    def step(self, actions: Floats) -> Stepped:
        rows = np.empty((len(self._envs), self._envs[0].shape.width), np.float32)
        observations, ended = np.empty_like(self.observations), []
        for index, (env, action) in enumerate(zip(self._envs, actions, strict=True)):
            following, reward, terminated, truncated = env.step(action)
            outcome = (reward, 0.0 if terminated else 1.0)
            np.concatenate([self.observations[index], action, outcome, following], out=rows[index])
            self._returns[index] += reward
            if terminated or truncated:
                ended.append(self._returns[index])
                self._returns[index], following = 0.0, env.reset()
            observations[index] = following
        self.observations = observations
        return Stepped(Experience(rows, len(rows), ended), observations)

    def close(self) -> None:
        for env in self._envs:
            env.close()

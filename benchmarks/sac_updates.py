"""Gradient updates per second, beside Stable-Baselines3's: 256×256, batch 256, one thread.

    python benchmarks/sac_updates.py        (needs: pip install stable-baselines3)

An update is the same work in both: sample a batch, then step the two critics, the actor, the
temperature and the target critics.
"""

import argparse
import statistics
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger

from azsup_trainers.common.device import cpu_has_bf16, open_device
from azsup_trainers.sac.agent import Agent
from azsup_trainers.sac.learner import Rates
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Shape

SHAPES = {"Pendulum": Shape(3, 1), "HalfCheetah": Shape(17, 6)}
ROWS = 2_000
TARGETS = {"fp32": 1.5, "bf16": 2.5}


class Noise(gym.Env):
    def __init__(self, shape):
        self.observation_space = gym.spaces.Box(-1, 1, (shape.observations,))
        self.action_space = gym.spaces.Box(-1, 1, (shape.actions,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.np_random.uniform(-1, 1), False, False, {}


def ours(shape, precision):
    settings = SacSettings(hidden=256, batch_size=256, buffer_size=ROWS)
    agent = Agent(shape, settings, open_device("cpu", precision), "host")
    rows = np.random.default_rng(0).uniform(-1, 1, (ROWS, shape.width)).astype(np.float32)
    rows[:, -shape.observations - 1] = 1
    agent.replay.add(rows)

    def update(count):
        for _ in range(count):
            agent.learn(Rates.of(settings))

    return update


def peer(shape):
    model = SAC("MlpPolicy", Noise(shape), learning_starts=ROWS, device="cpu", seed=0)
    model.set_logger(Logger(None, []))
    model.learn(ROWS)
    return lambda count: model.train(gradient_steps=count, batch_size=256)


def rate(update, count):
    started = time.process_time()
    update(count)
    return count / (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--updates", type=int, default=60, help="in a round")
    options = parser.parse_args()
    torch.set_num_threads(1)
    precisions = ["fp32", "bf16"] if cpu_has_bf16() else ["fp32"]
    for name, shape in SHAPES.items():
        # Opening the device flushes denormals in this whole thread, so the peer gains from it too.
        updates = {precision: ours(shape, precision) for precision in precisions}
        updates["peer"] = peer(shape)
        rounds = [
            {key: rate(update, options.updates) for key, update in updates.items()}
            for _ in range(options.rounds + 1)
        ][1:]
        rates = {key: statistics.median(each[key] for each in rounds) for key in updates}
        for precision in precisions:
            print(
                f"{name}'s sizes, {precision}: {rates[precision]:.0f} updates/s; "
                f"Stable-Baselines3 {rates['peer']:.0f}; "
                f"{rates[precision] / rates['peer']:.2f}× (target {TARGETS[precision]}×)"
            )
    if "bf16" not in precisions:
        print("bf16: not measured, since this CPU does not have it natively")


if __name__ == "__main__":
    main()

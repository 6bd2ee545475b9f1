"""Stable-Baselines3's PPO on CartPole. Its record is what its logger writes."""

import sys

from common import Record, parse_options
from stable_baselines3 import PPO
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger


class ToRecord(KVWriter):
    def write(self, key_values, key_excluded, step=0):
        record.log(step, **key_values)
        record.step_done()


options = parse_options(lr=3e-4)
record = Record(options)
model = PPO(
    "MlpPolicy",
    "CartPole-v1",
    options.lr,
    n_steps=64,
    batch_size=32,
    n_epochs=2,
    seed=options.seed,
    device=options.device,
)
model.set_logger(Logger(None, [HumanOutputFormat(sys.stdout), ToRecord()]))
model.learn(64 * (options.steps // 4))
model.save(f"{options.out}/ppo")
record.steps = model.num_timesteps
record.write(model.policy)

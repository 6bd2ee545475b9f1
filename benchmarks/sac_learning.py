"""How fast the `cpu` profile learns, beside Stable-Baselines3. One thread, CPU time.

    python benchmarks/sac_learning.py pendulum     time to a return of -200
    python benchmarks/sac_learning.py mujoco       return after equal steps

Needs: pip install stable-baselines3 mujoco. Both learners are judged by the same code on the same
episodes. The time counts building the learner and training it, but not imports or evaluation.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import torch
from stable_baselines3 import SAC

from azsup.settings.layers import Layer, profile_layers, resolve
from azsup.trainer import Job, read_hardware
from azsup_trainers.common.device import open_job_device
from azsup_trainers.sac.gym_task import GymTask
from azsup_trainers.sac.registration import TRAINER
from azsup_trainers.sac.training import Training

GOAL = -200


class Reached(Exception):
    pass


class Judge(GymTask):
    """Keeps the latest evaluation, and the time spent on everything else before it."""

    def __init__(self, job, goal):
        super().__init__(job)
        self.goal, self.evaluations, self.started = goal, 0, time.process_time()

    def evaluate(self, policy, tick):
        began = time.process_time()
        self.seconds = began - self.started
        result = super().evaluate(policy, tick)
        self.score, self.evaluations = result.score, self.evaluations + 1
        self.started += time.process_time() - began
        if self.goal is not None and result.score >= self.goal:
            raise Reached
        return result


def ours(job, judge, peer_options):
    with contextlib.closing(Training(job, judge, open_job_device(job))) as training:
        training.run()


def peer(job, judge, peer_options):
    settings = job.settings
    judge.start(0, lambda: None)
    env = gym.make(settings.env)
    model = SAC("MlpPolicy", env, seed=settings.seed, device="cpu", **peer_options)

    def policy(observations):
        return model.policy.scale_action(model.predict(observations, deterministic=True)[0])

    while model.num_timesteps < settings.steps:
        model.learn(settings.eval_every, reset_num_timesteps=False)
        judge.evaluate(policy, lambda done: None)


def trial(learner, values, goal, peer_options):
    hardware = read_hardware()
    layers = [*profile_layers(TRAINER, "cpu", hardware), Layer("benchmark", values)]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        job = Job(resolve(TRAINER, layers, hardware).model, Path(folder))
        with contextlib.closing(Judge(job, goal)) as judge, contextlib.suppress(Reached):
            learner(job, judge, peer_options)
    return judge


def compare(values, seeds, goal=None, **peer_options):
    judges = {"azsup": [], "Stable-Baselines3": []}
    for seed in seeds:
        for (name, done), learner in zip(judges.items(), (ours, peer), strict=True):
            done.append(judge := trial(learner, values | {"seed": seed}, goal, peer_options))
            steps = judge.evaluations * values["eval_every"]
            print(
                f"seed {seed}, {name}: {judge.score:.1f} at step {steps}, {judge.seconds:.1f} s",
                flush=True,
            )
    return judges.values()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("task", choices=["pendulum", "mujoco"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--env", default="Reacher-v5", help="for mujoco")
    parser.add_argument("--steps", type=int, default=10_000, help="for mujoco")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # Its first use imports for a second, on the peer's clock.
    if options.task == "pendulum":
        values = {"steps": 20_000, "eval_every": 250, "eval_episodes": 20}
        # The learning rate is all that RL Baselines3 Zoo tunes for SAC on Pendulum.
        mine, theirs = (
            statistics.median(each.seconds if each.score >= GOAL else float("inf") for each in done)
            for done in compare(values, options.seeds, GOAL, learning_rate=1e-3)
        )
        print(f"median: {mine:.1f} s against {theirs:.1f} s; {mine / theirs:.2f} (target 0.25)")
    else:
        steps = options.steps
        values = {"env": options.env, "steps": steps, "eval_every": steps, "eval_episodes": 50}
        returns = [[each.score for each in done] for done in compare(values, options.seeds)]
        for average in (statistics.mean, statistics.median):
            mine, theirs = map(average, returns)
            print(f"{average.__name__} return on {options.env}: {mine:.2f} against {theirs:.2f}")


if __name__ == "__main__":
    main()

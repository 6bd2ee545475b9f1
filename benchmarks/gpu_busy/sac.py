"""SAC's training steps on its default task. A pass is an update."""

import contextlib
import tempfile
from pathlib import Path
from unittest import mock

from simcuda import counts, phases

from azsup.trainer import Job
from azsup_trainers.sac.agent import Agent
from azsup_trainers.sac.gym_task import GymTask
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.training import Training, open_compute

LEFT_OUT = ("start", "warm-up")
_WARM_UP_STEPS = 8  # Of all the environments: enough to capture and check the graphs.


def work(settings: SacSettings, quick: bool) -> None:
    # Without workers, the environments' own time counts as the host's.
    steps = _WARM_UP_STEPS * settings.envs
    changes = {"workers": 0, "random_steps": 0, "steps": steps, "buffer_size": 10_000}
    learn = Agent.learn

    def counted(agent: Agent, *arguments: object) -> None:
        counts.batch(settings.batch_size)
        learn(agent, *arguments)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Agent, "learn", counted):
        job = Job(settings.model_copy(update=changes), Path(folder))
        with (
            contextlib.closing(GymTask(job)) as task,
            contextlib.closing(Training(job, task, open_compute(job))) as training,
        ):
            task.start(0, lambda: None)
            training._train_until_evaluation()
            phases.rename("train", "warm-up")
            steps += 24 if quick else 120
            job.settings = job.settings.model_copy(update={"steps": steps})
            training._train_until_evaluation()

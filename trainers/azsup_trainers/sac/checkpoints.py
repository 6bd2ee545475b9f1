"""What a SAC checkpoint holds, and saving it while training goes on."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from azsup.trainer import Job, UserError
from azsup_trainers.common.checkpoint import Checkpoint
from azsup_trainers.common.failures import non_finite
from azsup_trainers.common.state_files import all_finite
from azsup_trainers.common.store import CheckpointStore
from azsup_trainers.sac.agent import Agent
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Task

TRAINER = "sac"
VERSION = 1
REPLAY = "replay.f32"


@dataclass
class Progress:
    step: int = 0
    updates: int = 0
    updates_owed: float = 0.0
    evaluated_at: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    best: dict[str, Any] | None = None
    """The weights that evaluated best, with their `step`, `score` and `text`."""


def read_weights(checkpoint: Checkpoint) -> dict[str, Any]:
    weights: dict[str, Any] = checkpoint.weights()
    if weights["version"] > VERSION:
        raise UserError(f"checkpoint {checkpoint.path} was saved by a newer azsup. Upgrade it")
    return weights


class Checkpoints:
    def __init__(self, job: Job[SacSettings], agent: Agent, task: Task) -> None:
        self._job, self._agent, self._task = job, agent, task
        self._store = CheckpointStore(job, TRAINER, keep=2)  # Each holds the whole replay buffer.
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._saving: Future[None] | None = None
        self._saved_best: dict[str, Any] | None = None

    def load(self) -> Progress:
        """Load the newest checkpoint or, on a first start, the weights given with `--from`."""
        checkpoint = self._store.newest()
        if checkpoint is None:
            if self._job.start_from is not None:
                weights = self._fitting_weights(Checkpoint.open(self._job.start_from))
                self._agent.learner.load_weights(weights)
            return Progress()
        weights, state = self._fitting_weights(checkpoint), checkpoint.state()
        self._agent.load_state_dict(state["agent"])
        self._task.load_state_dict(state["task"])
        # Its checksum was checked in `newest`. Mapped, so that it is not in memory twice.
        if (path := checkpoint.path / REPLAY).stat().st_size:
            rows = np.memmap(path, np.dtype("<f4"), "c").reshape(-1, self._task.shape.width)
            self._agent.replay.add(rows)
        self._saved_best = weights if "score" in weights else None
        return Progress(**state["progress"], best=self._saved_best)

    def _fitting_weights(self, checkpoint: Checkpoint) -> dict[str, Any]:
        weights = read_weights(checkpoint)
        saved, wanted = weights["actor_sizes"], list(self._agent.learner.actor.network.sizes)
        if saved != wanted:
            raise UserError(
                f"the actor in {checkpoint.path} has the layers {saved}, and this run needs "
                f"{wanted}. If the environment's spaces have changed, start a new run"
            )
        return weights

    @property
    def busy(self) -> bool:
        """Whether a save is under way. Raises the error of one that failed."""
        if self._saving is not None and self._saving.done():
            self.wait()
        return self._saving is not None

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving is not None:
            saving.result()

    def begin(self, progress: Progress) -> None:
        """Copy the small things now, and leave the replay buffer and the disk to a thread."""
        self.wait()
        agent = self._agent.state_dict()
        if not all_finite(agent):
            raise non_finite("the weights", progress.step)
        counters = {**vars(progress), "seconds": dict(progress.seconds)}
        best = counters.pop("best")
        state = {"agent": agent, "task": self._task.state_dict(), "progress": counters}
        weights = (best or self._agent.learner.weights()) | {"version": VERSION}
        is_best = best is None or best is not self._saved_best
        self._saved_best = best
        snapshot = self._agent.replay.snapshot()

        def write() -> None:
            rows = snapshot.finish().astype("<f4", copy=False).reshape(-1)
            files = {REPLAY: cast(bytes, rows.data)}  # A view: bytes would be one more copy.
            self._store.save(counters["step"], weights, state, best=is_best, files=files)

        self._saving = self._thread.submit(write)

    def close(self) -> None:
        self._thread.shutdown()

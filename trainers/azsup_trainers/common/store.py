"""A run's checkpoints: saved atomically, pruned, and loaded from the newest good one."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import azsup
from azsup.trainer import Job, UserError
from azsup_trainers.common.checkpoint import (
    Checkpoint,
    DamagedCheckpoint,
    saved_in,
    sync,
    write_checkpoint,
)
from azsup_trainers.common.failures import non_finite, saving_in
from azsup_trainers.common.state_files import all_finite

_UNFINISHED = ".unfinished"


class CheckpointStore:
    def __init__(self, job: Job[Any], trainer: str, keep: int = 3) -> None:
        self._job, self._trainer, self._keep = job, trainer, max(keep, 2)
        self._folder = job.checkpoint_dir

    def newest(self) -> Checkpoint | None:
        """The newest whole checkpoint, or None on a first start. Damaged ones are set aside."""
        paths = saved_in(self._folder)
        damaged: list[Path] = []
        for path in reversed(paths):
            try:
                checkpoint = Checkpoint.open(path)
                for name in checkpoint.checksums:
                    checkpoint.file(name)
            except DamagedCheckpoint as error:
                self._job.discarded(path, error.reason)
                damaged.append(path)
                continue
            self._check_shape(checkpoint)
            for bad in damaged:
                shutil.rmtree(aside := bad.with_suffix(".damaged"), ignore_errors=True)
                bad.rename(aside)
            # The attempt that saved it may have been killed before it could say so.
            azsup.saved(path, step=checkpoint.step, best=checkpoint.best)
            self._job.note(f"resuming from checkpoint {path.name}")
            return checkpoint
        if paths:
            raise UserError(
                f"every checkpoint in {self._folder} is damaged. "
                "Restore one from a copy, or start a new run"
            )
        return None

    def _check_shape(self, checkpoint: Checkpoint) -> None:
        if checkpoint.trainer != self._trainer:
            raise UserError(f"{self._folder} belongs to {checkpoint.trainer}. Use another folder")
        values = self._job.settings.model_dump(mode="json")
        for key in self._job.settings.marked("shape"):
            if (saved := checkpoint.settings.get(key, values[key])) != values[key]:
                raise UserError(
                    f"{checkpoint.path} was trained with {key}={saved}, not {values[key]}. "
                    "Set it back, or use another folder"
                )

    def save(
        self,
        step: int,
        weights: Any,
        state: Any,
        *,
        best: bool = False,
        files: Mapping[str, bytes] | None = None,
    ) -> Path:
        """Save, report and prune. Refuses weights that are not finite.

        Safe in a background thread, one save at a time, given copies of the tensors.
        """
        if not all_finite(weights):
            raise non_finite("the weights", step)
        existing = saved_in(self._folder)
        serial = int(existing[-1].name[:6]) + 1 if existing else 1
        path, unfinished = self._folder / f"{serial:06}-step-{step}", self._folder / _UNFINISHED
        settings = self._job.settings.model_dump(mode="json")
        facts = {"trainer": self._trainer, "step": step, "best": best, "settings": settings}
        shutil.rmtree(unfinished, ignore_errors=True)
        try:
            with saving_in(self._folder):
                write_checkpoint(unfinished, facts, weights, state, files or {})
                unfinished.rename(path)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        sync(self._folder)
        azsup.saved(path, step=step, best=best)
        self._prune()
        return path

    def _prune(self) -> None:
        paths = saved_in(self._folder)
        best = next((path for path in reversed(paths) if _was_best(path)), None)
        for path in paths[: -self._keep]:
            if path != best:
                # Renamed first, so that a kill leaves no half-deleted checkpoint in sight.
                shutil.rmtree(path.rename(self._folder / _UNFINISHED))


def _was_best(path: Path) -> bool:
    try:
        return Checkpoint.open(path).best
    except DamagedCheckpoint:
        return False

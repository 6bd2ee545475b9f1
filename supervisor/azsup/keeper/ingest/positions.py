"""Following where training has got to: the step, the progress, and signs of life."""

import os
from pathlib import Path

from azsup.keeper.ingest.events import set_progress
from azsup.keeper.ingest.metrics import Metrics
from azsup.keeper.ingest.source import FRAMEWORK_STEP, INFERRED
from azsup.runs.folder import RunFolder
from azsup.runs.position import Position, position_files, read_position
from azsup.runs.snapshot import Attempt, Snapshot, Trained

_MOST_RANKS = 64


class Positions:
    def __init__(self, folder: RunFolder, snapshot: Snapshot, metrics: Metrics) -> None:
        self._folder, self._snapshot, self._metrics = folder, snapshot, metrics
        self._seen: dict[int, Position] = {}
        self._listed: tuple[int, list[str]] | None = None
        self._files: list[tuple[int, str, Path]] = []

    def read(self, attempt: Attempt, listing: list[str]) -> bool:
        """Returns whether any rank has moved. `listing` tells when there may be a new file."""
        if self._listed != (attempt.number, listing):
            self._listed = attempt.number, listing
            self._files = position_files(self._folder, attempt.number)[:_MOST_RANKS]
        moved, here = False, os.uname().nodename
        for rank, host, path in self._files:
            position = read_position(path) if rank == 0 or host == here else None
            if position is None or position == self._seen.get(rank):
                continue
            moved, self._seen[rank] = True, position
            if position.step is None:
                continue
            if host == here and position.pid not in attempt.training:
                attempt.training = [*attempt.training[1 - _MOST_RANKS :], position.pid]
            if rank == 0:
                self._follow(attempt, position, position.step)
        return moved

    def _follow(self, attempt: Attempt, position: Position, step: int) -> None:
        now_s = self._snapshot.clock.read()
        trained = attempt.trained = attempt.trained or Trained(step, now_s, now_s)
        if step != trained.step:
            trained.step, trained.at_s = step, now_s
        trained.has_total = position.total is not None
        source = FRAMEWORK_STEP if position.from_framework else INFERRED
        self._metrics.offer_step(attempt, source, step)
        if position.total is not None and not attempt.reports_progress:
            set_progress(self._snapshot, min(step, position.total), position.total, "steps", now_s)

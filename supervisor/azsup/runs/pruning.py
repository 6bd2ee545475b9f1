"""`pruned.json`: why a search stopped this run. It is written before the request to stop."""

from dataclasses import dataclass

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import salvage
from azsup.runs.snapshot import Snapshot

_FILE = "pruned.json"


@dataclass(frozen=True)
class _Pruned:
    reason: str | None = None
    submitted: float | None = None  # The snapshot's, so that a resumed run is no longer pruned.
    version: int = 1


def mark_pruned(folder: RunFolder, snapshot: Snapshot, reason: str) -> None:
    record = _Pruned(reason, snapshot.submitted)
    folder.with_reserve(lambda: files.replace(folder.path / _FILE, record, durable=True))
    folder.journal("note", f"pruned: {reason}")


def why_pruned(folder: RunFolder, snapshot: Snapshot) -> str | None:
    record = salvage(_Pruned, files.read(folder.path / _FILE))
    return record.reason if record.submitted == snapshot.submitted else None

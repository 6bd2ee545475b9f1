"""`reports/trace.REQUEST.*.json`: the probe's answer to `azsup trace`, until that takes it away."""

from dataclasses import dataclass, field
from pathlib import Path

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import salvage


@dataclass(frozen=True)
class Operator:
    name: str
    calls: int
    cpu_s: float  # Its own time, without the operators that it calls.
    gpu_s: float


@dataclass(frozen=True)
class Trace:
    steps: int = 0
    seconds: float = 0.0
    operators: list[Operator] = field(default_factory=list)  # The slowest first.
    error: str | None = None
    version: int = 1


def events_file(folder: RunFolder, request: str) -> Path:
    """In Chrome's trace format, which Perfetto opens."""
    return folder.reports_dir / f"trace.{request}.events.json"


def read_trace(folder: RunFolder, request: str) -> Trace | None:
    content = files.read(folder.reports_dir / f"trace.{request}.summary.json")
    return None if content is None else salvage(Trace, content)


def remove_traces(folder: RunFolder) -> None:
    for path in folder.report_files("trace"):
        path.unlink(missing_ok=True)

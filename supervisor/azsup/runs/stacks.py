"""`output/stacks.json`: where each process was, in answer to the latest `azsup stacks`."""

from dataclasses import dataclass, field

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import salvage

NOT_PYTHON = "is not Python, or was started with -I or -S"
_FILE = "stacks.json"


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class ProcessStacks:
    pid: int
    label: str
    parent: int | None = None
    rank: int | None = None  # Of one of several. Its workers have none.
    host: str | None = None  # If that is not the keeper's.
    threads: list[list[Frame]] = field(default_factory=list)  # The main one first; innermost first.
    collectives: int | None = None  # How many it has begun.
    problem: str | None = None  # Why it has no stack, or only an older one.


@dataclass(frozen=True)
class Stacks:
    request: str = ""
    processes: list[ProcessStacks] = field(default_factory=list)
    version: int = 1


def read_stacks(folder: RunFolder) -> Stacks:
    return salvage(Stacks, files.read(folder.output_dir / _FILE) or {})


def write_stacks(folder: RunFolder, stacks: Stacks) -> None:
    files.replace(folder.output_dir / _FILE, stacks)

"""A sweep's folder, `sweeps/NAME`. Its runs lie among all the others, in `runs/`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from azsup.errors import UserError
from azsup.runs import files
from azsup.runs.home import runs_dir
from azsup.runs.records import RecordError, decode

SWEEP_VERSION = 1
SWEEP_FILE = "sweep.json"


@dataclass(frozen=True)
class Sweep:
    name: str
    created: float
    runs: list[str] = field(default_factory=list)  # All that it has been given, in order.
    version: int = SWEEP_VERSION


def read_sweep(path: Path) -> Sweep | None:
    """None if the file is missing or damaged."""
    try:
        sweep = decode(Sweep, files.read(path))
    except RecordError:
        return None
    if sweep.version > SWEEP_VERSION:
        raise UserError(f'sweep "{sweep.name}" was made by a newer azsup. Upgrade to open it')
    return sweep


def batches_dir(runs: Path | None = None) -> Path:
    """Holds a folder for each sweep whose new runs are being written or submitted."""
    return (runs or runs_dir()).with_name("sweeps") / ".submitting"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self.file = path / SWEEP_FILE
        self.stop_flag = path / "stop"  # It takes no more runs until it is resumed.
        self.batch_dir = path.with_name(".submitting") / path.name

    @classmethod
    def beside(cls, runs: Path, name: str) -> Self:
        return cls(runs.with_name("sweeps") / name)

    @classmethod
    def named(cls, name: str) -> Self:
        return cls.beside(runs_dir(), name)

    def read(self) -> Sweep | None:
        """Also None for a sweep of release 0.1, which was only a `group` in its runs' specs."""
        return read_sweep(self.file)

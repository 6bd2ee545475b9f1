"""What a step is given, and how it hands back what it has measured."""

import json
import math
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from azsup.runs import files

ROOT = Path(__file__).resolve().parents[2]
DEVICE_VARIABLE = "GPU_CHECK_DEVICE"
PROFILE_VARIABLE = "GPU_CHECK_PROFILE"
DEADLINE_VARIABLE = "GPU_CHECK_DEADLINE"
READINGS_VARIABLE = "GPU_CHECK_READINGS"
"""Its value is one step's alone, so it also marks that step's processes."""


@dataclass(frozen=True)
class Reading:
    key: str
    value: float | None
    note: str = ""


class StepFailed(Exception):
    """The message is the whole story: no traceback is needed."""


@dataclass(frozen=True)
class Probe:
    device: str
    profile: str
    deadline: float  # On the monotonic clock, which all processes share.
    readings: Path

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            os.environ.get(DEVICE_VARIABLE, "cpu"),
            os.environ.get(PROFILE_VARIABLE, "cpu"),
            float(os.environ[DEADLINE_VARIABLE]),
            Path(os.environ[READINGS_VARIABLE]),
        )

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu"

    @property
    def left_s(self) -> float:
        return self.deadline - time.monotonic()

    def report(self, key: str, value: float | None, note: str = "") -> None:
        """Written at once, so that it outlives a crash later in the step."""
        value = float(value) if value is not None and math.isfinite(value) else None
        with self.readings.open("a") as file:
            print(json.dumps(asdict(Reading(key, value, note))), file=file)
        print(f"{key}: {value} {note}", flush=True)


def read_readings(path: Path) -> dict[str, Reading]:
    return {record["key"]: Reading(**record) for record in files.read_all(path)}

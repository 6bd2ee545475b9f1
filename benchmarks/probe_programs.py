"""Running the programs in `programs/`, and comparing what azsup saw with their own records."""

import json
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from azsup.runs.folder import RunFolder
from azsup.runs.metrics import read_metrics
from azsup.runs.step_times import PARTS, mean_step, read_windows

FOLDER = Path(__file__).with_name("programs")
LOOPS = ("plain", "amp", "gan", "compiled", "ddp")
FRAMEWORKS = ("with_lightning", "with_transformers", "with_stable_baselines3")
_TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1")
# Some libraries call home, so they get a network with nothing but loopback.
OFFLINE = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")
# These are inferred for every program, and none keeps a record of them.
_UNRECORDED = ("steps_per_s", "peak_gpu_mib")


def command(program: str, *options: object, python: str = sys.executable) -> list[str]:
    launcher = (*_TORCHRUN, "--master-port", str(_free_port())) if program == "ddp" else ()
    return [python, *launcher, str(FOLDER / f"{program}.py"), *map(str, options)]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def own_records(out: Path) -> list[dict[str, Any]]:
    """One for each rank."""
    return [json.loads(path.read_text()) for path in sorted(out.glob("record-*.json"))]


def own_values(records: list[dict[str, Any]]) -> dict[str, dict[int, float]]:
    return {
        f"{name}/rank{rank}" if rank else name: {int(step): v for step, v in series.items()}
        for rank, record in enumerate(records)
        for name, series in record["values"].items()
        if not (rank and name == "lr")
    }


def seen_values(folder: RunFolder) -> dict[str, dict[int, float]]:
    values: dict[str, dict[int, float]] = {}
    for record in read_metrics(folder):
        for name, value in record.items():
            if name not in ("step", "time") and not name.startswith(_UNRECORDED):
                values.setdefault(name, {})[record["step"]] = value
    return values


def share_errors(folder: RunFolder, records: list[dict[str, Any]]) -> Iterator[tuple[str, float]]:
    """For each rank and each part of a step, azsup's share less the program's, in points."""
    for rank, record in enumerate(records):
        seconds = dict(record["seconds"])
        total = seconds.pop("total")
        if seconds:
            seconds["other"] = total - sum(seconds.values())
            seen = mean_step(each for each in read_windows(folder) if each.rank == rank)
            assert seen is not None
            for part in PARTS:
                yield part, 100 * (seen[part] / seen["total"] - seconds.get(part, 0) / total)

"""What this process is to the run."""

from __future__ import annotations

import os
import sys

SCRIPT, WORKER, LAUNCHER = "script", "worker", "launcher"

# By the name of the program, or of the module given to `python -m`.
_LAUNCHERS = (
    "torchrun",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate",
    "accelerate-launch",
    "deepspeed",
    "fabric",
    "horovodrun",
    "conda",
    "mamba",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
)


def is_worker() -> bool:
    worker = sys.modules.get("torch.utils.data._utils.worker")
    return getattr(worker, "_worker_info", None) is not None


def role() -> str:
    """A DataLoader's worker, a launcher, or else the script, which may or may not train."""
    if is_worker():
        return WORKER
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    program = spec.name if spec else os.path.basename(sys.argv[0] if sys.argv else "")
    package = "" if program.endswith(".py") else program.partition(".")[0]
    return LAUNCHER if program in _LAUNCHERS or package in _LAUNCHERS else SCRIPT

"""The folder that holds a check's logs and runs, and the environment that keeps steps in it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from azsup.runs.home import config_dir
from gpu_check.probe import DEVICE_VARIABLE, PROFILE_VARIABLE


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """Logs and run records stay. Checkpoints and corpora, which are gigabytes, do not."""
    path = Path(tempfile.mkdtemp(prefix="azsup-gpu-check-"))
    for name in ("home", "tmp"):
        (path / name).mkdir()
    if (own := config_dir() / "profiles").is_dir():  # One of them may extend another by name.
        (path / "home" / "profiles").symlink_to(own)
    try:
        yield path
    finally:
        for large in (path / "tmp", *path.glob("home/runs/*/checkpoints")):
            shutil.rmtree(large, ignore_errors=True)


def environment(path: Path, device: str, profile: str) -> dict[str, str]:
    return os.environ | {
        "AZSUP_HOME": str(path / "home"),
        "TMPDIR": str(path / "tmp"),
        DEVICE_VARIABLE: device,
        PROFILE_VARIABLE: profile,
    }

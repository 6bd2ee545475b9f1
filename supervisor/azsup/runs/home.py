"""Where azsup keeps things."""

import os
from pathlib import Path


def _chosen_home() -> Path | None:
    chosen = os.environ.get("AZSUP_HOME")
    return Path(chosen).expanduser().absolute() if chosen else None


def _user_dir(kind: str) -> Path:
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("azsup"))


def runs_dir() -> Path:
    return (_chosen_home() or _user_dir("state")) / "runs"


def config_dir() -> Path:
    return _chosen_home() or _user_dir("config")


def cache_dir() -> Path:
    """For what can be made again, such as compiled kernels. Shared by all runs."""
    return _user_dir("cache")

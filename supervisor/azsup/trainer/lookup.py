"""From what a user calls a run to the weights that a trainer's own commands should use."""

from pathlib import Path


def best_checkpoint(reference: str, trainer: str) -> Path:
    """The best checkpoint of the run so named, or else the folder at that path."""
    return Path(reference).absolute()

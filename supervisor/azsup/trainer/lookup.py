"""From what a user calls a run to the weights that a trainer's own commands should use."""

from pathlib import Path

from azsup.errors import UserError
from azsup.launch.keepers import current_status
from azsup.runs.catalog import find_run


def best_checkpoint(reference: str, trainer: str) -> Path:
    """The best checkpoint of the run so named, or else the folder at that path."""
    try:
        folder = find_run(reference)
    except UserError:
        if (path := Path(reference).expanduser().absolute()).is_dir():
            return path
        raise
    status = current_status(folder)
    if status.spec.trainer != trainer:
        made_by = status.spec.trainer or "a plain command"
        raise UserError(
            f'run "{reference}" was trained by {made_by}, not by {trainer}. '
            f"Name another run, or train one: azsup run {trainer}"
        )
    if status.best_checkpoint is None:
        raise UserError(f'run "{reference}" has no checkpoint yet. See: azsup status {reference}')
    return Path(status.best_checkpoint)

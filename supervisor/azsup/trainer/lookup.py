"""From what a user calls a run to the weights that a trainer's own commands should use."""

from pathlib import Path

from azsup.errors import UserError
from azsup.launch.keepers import current_status
from azsup.runs.catalog import find_run
from azsup.runs.checkpoints import split_reference, usable_files
from azsup.settings.registry import load_trainer


def best_checkpoint(reference: str, trainer: str) -> Path:
    """The best checkpoint of the run so named, the one in `RUN/CHECKPOINT`, or else that folder.

    A run's checkpoint has had its checksums checked.
    """
    run, name = split_reference(reference)
    if name is not None and (path := Path(reference).expanduser().absolute()).is_dir():
        return path
    try:
        folder = find_run(run)
    except UserError:
        if (path := Path(reference).expanduser().absolute()).is_dir():
            return path
        raise
    status = current_status(folder)
    if status.spec.trainer != trainer:
        made_by = status.spec.trainer or "a plain command"
        raise UserError(
            f'run "{run}" was trained by {made_by}, not by {trainer}. '
            f"Name another run, or train one: azsup run {trainer}"
        )
    if status.best_checkpoint is None:
        raise UserError(f'run "{run}" has no checkpoint yet. See: azsup status {run}')
    usable_files(status, name, load_trainer(trainer).exports)
    best = Path(status.best_checkpoint)
    return best if name is None else best.with_name(name)

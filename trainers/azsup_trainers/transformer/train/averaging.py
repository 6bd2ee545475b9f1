"""The weights of the last few validated checkpoints, kept to be averaged."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from azsup_trainers.common.checkpoint import sync
from azsup_trainers.common.failures import saving_in
from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.common.state_files import read_tree, write_tree

Weights = dict[str, Tensor]

_SPARE = 2  # For a run that has to go back to an older checkpoint.


class RecentWeights:
    """Apart from the checkpoints, so that saving on a stop cannot change which are averaged."""

    def __init__(self, checkpoint_dir: Path, count: int) -> None:
        self._folder, self._count = checkpoint_dir / "recent-v1", count

    def add(self, steps: list[int], weights: Weights) -> None:
        """`steps` are the validated ones. The last is that of `weights`."""
        if self._count == 1:
            return
        partial = self._folder / "partial"
        try:
            with saving_in(self._folder):
                self._folder.mkdir(exist_ok=True)
                write_tree(partial, weights)
                sync(partial)
                partial.replace(self._path(steps[-1]))
        finally:
            partial.unlink(missing_ok=True)
        wanted = {self._path(step) for step in steps[-self._count - _SPARE :]}
        for path in set(self._folder.iterdir()) - wanted:
            path.unlink()

    def available(self, steps: list[int]) -> list[int]:
        return [step for step in steps[-self._count :] if _is_readable(self._path(step))]

    def mean(self, steps: list[int], safe_point: SafePoint) -> Weights:
        total: Weights = read_tree(self._path(steps[0]))
        for step in steps[1:]:
            safe_point()
            for name, tensor in read_tree(self._path(step)).items():
                total[name] += tensor
        return {name: tensor / len(steps) for name, tensor in total.items()}

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step}.safetensors"


def _is_readable(path: Path) -> bool:
    """No checksum is needed: a mean is kept only if it validates best."""
    try:
        with safe_open(path, "pt"):
            return True
    except (OSError, SafetensorError):
        return False

"""The failures that every trainer names in the same words."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from safetensors import SafetensorError

from azsup.trainer import TrainerError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def non_finite(what: str, step: int) -> TrainerError:
    """The error to raise, after logging the value, when training has diverged."""
    return TrainerError(
        "non_finite",
        f"{what} became NaN or infinite at step {step}; nothing was saved after that",
        "Resume with a lower learning rate, or with --set precision=fp32",
    )


@contextlib.contextmanager
def saving_in(folder: Path, fix: str | None = None) -> Iterator[None]:
    """Gives a full disk or quota the cause `disk_full`."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        # safetensors gives its error's number only as text.
        as_text = any(f"(os error {code})" in str(error) for code in _NO_ROOM)
        if as_text or getattr(error, "errno", None) in _NO_ROOM:
            raise TrainerError("disk_full", f"no room to save in {folder}", fix) from error
        raise

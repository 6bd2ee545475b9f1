"""A keeper that crashes says so in the journal, so that it is not replaced ten times a second.

One that was killed says nothing, and is replaced at once.
"""

import time
from pathlib import Path

from azsup.runs import files
from azsup.runs.folder import RunFolder

_REMEMBERED_S = 600.0
_LONGEST_WAIT_S = 60.0
_JOURNAL_TAIL_BYTES = 1 << 15


def record_crash(run_dir: Path, error: Exception) -> None:
    folder = RunFolder(run_dir)
    text = f"the keeper crashed with {type(error).__name__}. See {folder.keeper_log}"
    folder.journal("warning", text, keeper_crashed=True)


def is_backing_off(folder: RunFolder) -> bool:
    """Whether it is too soon for another keeper. A first crash costs no wait."""
    start = max(0, files.size(folder.journal_file) - _JOURNAL_TAIL_BYTES)
    entries, _ = files.read_from(folder.journal_file, start)
    ages_s = [time.time() - entry["time"] for entry in entries if entry.get("keeper_crashed")]
    recent = [age_s for age_s in ages_s if 0 <= age_s < _REMEMBERED_S]
    return len(recent) > 1 and min(recent) < min(2.0 ** (len(recent) - 2), _LONGEST_WAIT_S)

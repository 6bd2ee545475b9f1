"""With `--snapshot`, a project's modules and scripts come from its copy: see `code/frozen.py`."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from typing import Any

LINK = "frozen-code"  # In the run's folder. It points at the copy of the project's root.
TREE = "azsup-tree"  # Below this, a copy has its original's absolute path.


def attach(_: object) -> None:
    try:
        copy = os.readlink(os.path.join(os.environ["AZSUP_RUN_DIR"], LINK))
    except OSError:
        return
    snapshot, _, root = copy.partition(f"/{TREE}")
    frozen = _Frozen(os.path.realpath(os.path.join(snapshot, TREE)), root)
    frozen.restart_with_copy()
    sys.path_hooks.insert(0, frozen.finder)
    sys.path_importer_cache.clear()


class _Frozen:
    def __init__(self, tree: str, root: str) -> None:
        self._tree, self._root = tree, os.path.join(root, "")

    def _copy_of(self, path: str) -> str | None:
        """None outside the project, and for what is only linked, such as data or a venv."""
        original = os.path.realpath(path)
        copy = self._tree + original
        inside = os.path.join(original, "").startswith(self._root)
        return copy if inside and os.path.exists(copy) and os.path.realpath(copy) == copy else None

    def finder(self, entry: str) -> Any:
        """A path hook. It serves `python -m`, `PYTHONPATH` and editable installs alike."""
        copy = self._copy_of(entry)
        for hook in sys.path_hooks if copy else ():
            try:
                return hook(copy or "")
            except ImportError:
                continue
        raise ImportError

    def restart_with_copy(self) -> None:
        """For a script that a shell script or a launcher has named. None of it has run yet."""
        script = sys.argv[0] if sys.argv else ""
        copy = self._copy_of(script) if os.path.isfile(script) else None
        if copy:
            with open("/proc/self/cmdline", "rb") as file:  # sys.orig_argv needs Python 3.10.
                words = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
            words[-len(sys.argv)] = copy
            os.execv(sys.executable, [sys.executable, *words[1:]])

"""`--snapshot`: a copy of the code as it was submitted, which the run uses in its place.

The run keeps its working folder, so its relative paths lead where they always did. Files that its
command names are swapped for their copies, and `probe/frozen.py` does the same for imports.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from azsup.code.recording import record_code
from azsup.code.sources import MOST_ENTRIES, Project, holds_secrets, named_path
from azsup.errors import UserError
from azsup.probe.frozen import LINK, TREE
from azsup.remembering import remembered
from azsup.runs import files
from azsup.runs.home import runs_dir
from azsup.runs.provenance import Code, Provenance, copies_dir, read_provenance, write_provenance
from azsup.runs.spec import Origin
from azsup.units import format_bytes

MOST_BYTES = 100 * 2**20
_UNUSED_AFTER_S = 60  # Until then, its runs may still be being created.


def _snapshots_dir() -> Path:
    return runs_dir().with_name("snapshots")


@remembered
def freeze(project: Project, known_secrets: Iterable[str] = ()) -> Path:
    """A new snapshot's folder, which all the runs of one submission share."""
    sources = [os.path.join(project.root, p) for p in project.sources if not holds_secrets(p)]
    sources = list(filter(os.path.isfile, sources))
    _check_size(project, sum(map(files.size, sources)))
    snapshot = _snapshots_dir() / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
    snapshot.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _copy_of(snapshot, project.root).mkdir(parents=True)
    try:
        for source in sources:
            _copy_of(snapshot, source).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, _copy_of(snapshot, source))
        _link_the_rest(snapshot, project.root)
        code = record_code(project, copies_dir(snapshot), known_secrets)
        write_provenance(snapshot, 0, Provenance(code))
    except OSError:
        shutil.rmtree(snapshot, ignore_errors=True)
        raise
    return snapshot


def _check_size(project: Project, size_bytes: int) -> None:
    if not project.whole:
        raise UserError(
            f"--snapshot cannot list the code in {project.root}: git did not answer, or it has "
            f"over {MOST_ENTRIES:,} untracked files. Put its data in .gitignore"
        )
    if size_bytes > MOST_BYTES:
        raise UserError(
            f"--snapshot copies {format_bytes(MOST_BYTES)} at most, and the code in "
            f"{project.root} has {format_bytes(size_bytes)}. Put generated files in .gitignore"
        )


def _copy_of(snapshot: Path, path: str) -> Path:
    return snapshot / TREE / path.lstrip("/")


def _link_the_rest(snapshot: Path, root: str) -> None:
    """So that `Path(__file__).parent / "data"` still finds the data, and `../data` too."""
    tree = str(snapshot / TREE)
    made = [folder for folder, _, _ in os.walk(_copy_of(snapshot, root))]
    for folder in dict.fromkeys([*made, str(_copy_of(snapshot, os.path.dirname(root)))]):
        original = folder.removeprefix(tree) or "/"
        with contextlib.suppress(PermissionError):
            for name in set(os.listdir(original)) - {*os.listdir(folder), "__pycache__"}:
                os.symlink(os.path.join(original, name), os.path.join(folder, name))


def adopt(snapshot: Path, run_dir: Path) -> Code | None:
    """Make a run's attempts use a snapshot, and return its record."""
    code = read_provenance(snapshot, 0).code
    if code is not None:
        with contextlib.suppress(FileExistsError):
            (run_dir / LINK).symlink_to(_copy_of(snapshot, code.root))
        if copies_dir(snapshot).is_dir():
            shutil.copytree(copies_dir(snapshot), copies_dir(run_dir), dirs_exist_ok=True)
    return code


def with_copies(origin: Origin, words: Sequence[str]) -> list[str]:
    """The words, with each file that has a copy replaced by it."""
    snapshot, cwd = origin.frozen_code, origin.cwd
    if snapshot is None:
        return list(words)
    tree = os.path.realpath(Path(snapshot, TREE))

    def swapped(word: str) -> str:
        before, sign, name = word.rpartition("=")
        copy = tree + os.path.realpath(os.path.join(cwd, name))
        is_copy = os.path.isfile(copy) and os.path.realpath(copy) == copy
        # With its snapshot gone, the run must fail, and not go on with today's code.
        is_lost = not os.path.isdir(tree) and named_path("/", cwd, word)
        return before + sign + copy if is_copy or is_lost else word

    return list(map(swapped, words))


def remove_unused(used: Collection[str | None]) -> None:
    for snapshot in _snapshots_dir().glob("*"):
        with contextlib.suppress(OSError):
            is_old = time.time() - snapshot.stat().st_mtime > _UNUSED_AFTER_S
            if is_old and str(snapshot) not in used:
                shutil.rmtree(snapshot)


def any_exist() -> bool:
    return any(_snapshots_dir().glob("*"))

"""Runs at the start of each Python process of a run, through `PYTHONPATH`.

It lets the keeper ask for stacks, makes `import azsup` work in any environment, reports the
TensorBoard files that the process writes, and starts the probe. Then it runs the `sitecustomize`
that it hides, if any.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))
_PRIVATE_NAME = "_azsup"


def _own(module: str) -> Any:
    """A module of this copy of azsup, under a name that no installed azsup can take."""
    if _PRIVATE_NAME not in sys.modules:
        package = sys.modules[_PRIVATE_NAME] = type(sys)(_PRIVATE_NAME)
        package.__path__ = [_PACKAGE]
    __import__(f"{_PRIVATE_NAME}.{module}")
    return sys.modules[f"{_PRIVATE_NAME}.{module}"]


def _dump_stacks_on_request(run_dir: str) -> None:
    # `signal` itself imports `enum`, which would slow every start.
    import _signal as signal  # type: ignore[import-not-found]
    import faulthandler

    number = os.environ["AZSUP_ATTEMPT"].partition("-")[0]
    path = os.path.join(run_dir, "output", f"stacks-{number}.txt")
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    # SIGURG is ignored by default, so it cannot hurt a process that has lost this handler.
    faulthandler.register(signal.SIGURG, file, all_threads=True)


class _ClientFinder:
    """Asked last, so an installed azsup wins."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "azsup":
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [os.path.dirname(_PACKAGE)])


class _TensorBoardWatch:
    """Finds nothing itself. Only a process that imports TensorBoard pays for the audit hook.

    Its writers close the file after each record, so the keeper cannot see it among the open ones.
    """

    def __init__(self) -> None:
        self.hooked = False
        self.seen: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("tensorboard", "tensorboardX") and not self.hooked:
            self.hooked = True
            sys.addaudithook(self.audit)

    def audit(self, event: str, arguments: tuple[object, ...]) -> None:
        if event != "open":
            return
        try:
            file, _, flags = arguments
            if isinstance(file, (str, bytes)) and isinstance(flags, int) and flags & os.O_CREAT:
                path = os.fsdecode(file)
                if "tfevents" in os.path.basename(path) and path not in self.seen:
                    self.seen.add(path)
                    _own("client.link").report("tensorboard", path=os.path.abspath(path))
        except Exception:
            pass  # An error in an audit hook would fail the script's own open().


def _run_hidden_sitecustomize() -> None:
    import importlib

    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _main() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    try:
        sys.meta_path.insert(0, _TensorBoardWatch())
        sys.meta_path.append(_ClientFinder)
        _dump_stacks_on_request(os.environ["AZSUP_RUN_DIR"])
        _own("probe").start()
    except Exception:
        pass  # The script matters more than these.
    _run_hidden_sitecustomize()


if __name__ == "sitecustomize":
    _main()

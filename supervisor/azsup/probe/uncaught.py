"""Records the exception that ends this process, with its time and rank, whatever prints it.

Rich, Typer and torch all replace `sys.excepthook`, and some libraries object if they find it
replaced. So it is left alone, and the exception is taken from `sys.last_value` as the interpreter
begins to shut down, before it waits for threads that may never end.
"""

from __future__ import annotations

import atexit
import os
import sys
import time

from . import imports

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from typing import Any, Callable

# Each is called with the exception once it is recorded. Its frames are still alive.
callbacks: list[Callable[[BaseException], object]] = []

_MOST_LINES = 400
_LONGEST_LINE = 1000
_started = time.time()
_given_up_on: BaseException | None = None
_recorded_by: int | None = None


def attach(_: object) -> None:
    atexit.register(_record)
    imports.when_imported("threading", _record_before_joining)
    imports.when_imported("multiprocessing.process", _watch_targets)
    _watch_exit()


def _record_before_joining(threading: Any) -> None:
    shut_down = getattr(threading, "_shutdown", None)

    def record_and_shut_down() -> None:
        _record()
        if shut_down:
            shut_down()

    threading._shutdown = record_and_shut_down


def _watch_exit() -> None:
    """Hydra and `torch.multiprocessing.spawn` catch the exception, and exit with status 1."""
    leave = sys.exit

    def exit(status: Any = None, /) -> Any:
        global _given_up_on
        _given_up_on = sys.exc_info()[1] if isinstance(status, int) and status == 1 else None
        leave(status)

    exit.__module__, exit.__qualname__, exit.__doc__ = "sys", "exit", leave.__doc__  # For pickle.
    sys.exit = exit


def _watch_targets(module: Any) -> None:
    original = module.BaseProcess.run

    def run(self: Any) -> Any:
        global _given_up_on
        try:
            return original(self)
        except Exception as error:
            _given_up_on = error
            raise

    module.BaseProcess.run = run


def _uncaught() -> BaseException | None:
    """pytest, Tk and native code also set `sys.last_value`, to errors that were caught."""
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None or error.__traceback__ is None:
        return error if isinstance(error, SyntaxError) else None
    frame = error.__traceback__.tb_frame
    outermost = frame.f_code.co_name in ("<module>", "_run_module_as_main")
    return error if outermost and frame.f_globals.get("__name__") in ("__main__", "runpy") else None


def _record() -> None:
    global _recorded_by
    error = _uncaught() or _given_up_on
    if isinstance(error, Exception) and _recorded_by != os.getpid():
        _recorded_by = os.getpid()
        from . import hooks, process

        if process.role() == process.SCRIPT:
            for callback in (_report, *callbacks):
                hooks.guarded(callback)(error)


def _report(error: BaseException) -> None:
    import traceback

    from ..client import link

    report = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    lines = [line[:_LONGEST_LINE] for line in report.splitlines()[-_MOST_LINES:]]
    pool = sys.modules.get("multiprocessing.process")
    link.report(
        "raised",
        lines=lines,
        started=_started,
        ancestors=_ancestors(),
        has_rank=link.rank() > 0 or os.environ.get("WORLD_SIZE", "1") != "1",
        is_worker=pool is not None and pool.parent_process() is not None,
    )


def _ancestors() -> list[int]:
    pids = [os.getppid()]
    try:
        while pids[-1] > 1 and len(pids) < 8:
            with open(f"/proc/{pids[-1]}/stat", "rb") as file:
                pids.append(int(file.read().rpartition(b")")[2].split()[1]))
    except OSError:
        pass
    return pids

"""Keeps a search with keepers that each SIGKILL themselves, until every point has had a death.

A point is a change to a file or a new process, and the lines of azsup that led to it.
"""

import os
import signal
import sys
import traceback
from pathlib import Path

import azsup.sweeps.search.keeper  # noqa: F401 - once, and not in every fork
from azsup.runs import locks
from azsup.runs.searches import SearchFolder
from azsup.sweeps.search.__main__ import serve

EFFECTS = {f"os.{name}" for name in ("rename", "link", "symlink", "remove", "mkdir", "utime")}
EFFECTS.add("subprocess.Popen")


def die_at_a_new_point(log):
    seen = set(log.read_text().splitlines())

    def hook(event, _):
        if event in EFFECTS:
            frames = [
                (frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)
            ]
            ours = [f"{Path(file).name}:{line}" for file, line in frames if "/azsup/" in file]
            if (point := " ".join([event, *ours])) not in seen:
                with log.open("a") as file:
                    print(point, file=file)
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def main():
    folder, log = SearchFolder(Path(sys.argv[1])), Path("deaths")
    assert locks.acquire(folder.keeper_lock, patience_s=30) is not None
    log.touch()
    Path("go").touch()
    while pid := os.fork():
        if (status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
    die_at_a_new_point(log)
    serve(folder, dict(os.environ))


if __name__ == "__main__":
    main()

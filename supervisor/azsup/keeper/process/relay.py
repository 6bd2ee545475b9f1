"""`python -m azsup.keeper.process.relay STEP SIGNAL RECORDS [PID...]`, on each node of a step.

It asks the step's trainers on this node to stop, as the keeper does on its own machine, and lasts
until they are gone. `scancel --signal` would also reach their launchers and their workers.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

from azsup.hardware import processes
from azsup.keeper.process import srun, stopping
from azsup.runs import files
from azsup.runs.snapshot import Ending

_TICK_S = 0.05


def main() -> None:
    step, stop_signal, records, *pids = sys.argv[1:]
    tasks = [task.identity for task in srun.tasks_of(step, os.environ["SLURMD_NODENAME"])]
    ending, told = Ending("stop", float("inf")), None
    while members := processes.with_descendants(filter(None, map(processes.find, tasks))):
        stop = stopping.Stop(ending, members, stop_signal, set(map(int, pids)), Path(records))
        stop.prepare(signalled=False, by_signal=True)
        if ending.cut_short != told:
            told = ending.cut_short
            with contextlib.suppress(OSError):  # The node may not see the run's folder.
                files.append(Path(records), {"cut_short": told})
        stop.ask(by_signal=True, now_s=time.monotonic())
        processes.wait_for_exit(stopping.awaited(ending), _TICK_S)


if __name__ == "__main__":
    main()

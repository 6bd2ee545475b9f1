"""`srun` as a launcher. Its tasks are Slurm's children, and it turns SIGTERM into their SIGKILL."""

import contextlib
import signal
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from azsup.hardware import processes
from azsup.hardware.processes import Process
from azsup.runs.snapshot import Ending, JobStep


def with_tasks(ending: Ending, members: Sequence[Process]) -> list[Process]:
    """The attempt's processes, and each `srun`'s tasks on this machine as if its children."""
    sruns = {process.pid: process for process in members if process.name == "srun"}
    known = [step.srun for step in ending.steps]
    for srun in sruns.values():  # Each has forked a helper of the same name.
        if srun.parent not in sruns and srun.identity not in known:
            ending.steps.append(_find_step(srun))
    tasks = [
        replace(task, parent=step.srun.pid)
        for step in ending.steps
        for task in filter(None, map(processes.find, step.tasks))
    ]
    return [*members, *processes.with_descendants(tasks)]


def _find_step(srun: Process) -> JobStep:
    from azsup.schedulers.slurm import commands

    try:
        step = commands.step_of(srun.pid, processes.environment(srun.pid).get("SLURM_JOB_ID"))
    except commands.SlurmError:
        step = None
    if step is None:  # It is still waiting for its nodes.
        return JobStep(srun.identity)
    # The name of one node is no list, and Slurm takes it for that node's own.
    tasks = [task.identity for task in tasks_of(step.id, node=step.nodes)]
    return JobStep(srun.identity, step.id, step.nodes, tasks)


def tasks_of(step: str, node: str) -> list[Process]:
    """The topmost processes of a step on this machine, if Slurm knows it as `node`."""
    job, _, number = step.partition(".")
    marks = {"SLURM_STEP_ID": number, "SLURMD_NODENAME": node}
    inside = {
        process.pid: process
        for process in processes.carrying("SLURM_JOB_ID", job)
        if marks.items() <= processes.environment(process.pid).items()
    }
    return [process for process in inside.values() if process.parent not in inside]


def relay_stop(
    step: JobStep, number: signal.Signals, records: Path, reporting: Collection[int]
) -> None:
    """Have `relay.py` ask the step's trainers on each of its nodes."""
    from azsup.schedulers.slurm import commands

    assert step.id is not None
    name = number.name.removeprefix("SIG")
    relay = [sys.executable, "-P", "-m", "azsup.keeper.process.relay", step.id, name, str(records)]
    with contextlib.suppress(OSError):  # The end of the grace will end them.
        commands.run_beside(step.id, step.nodes, [*relay, *map(str, reporting)], or_signal=name)

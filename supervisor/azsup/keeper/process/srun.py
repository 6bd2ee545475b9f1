"""`srun` as a launcher. Its tasks are Slurm's children, and it turns SIGTERM into their SIGKILL."""

import contextlib
import signal
from collections.abc import Sequence
from dataclasses import replace

from azsup.client.link import ATTEMPT_VARIABLE
from azsup.hardware import processes
from azsup.hardware.processes import Process
from azsup.runs.snapshot import Ending, JobStep


def with_tasks(ending: Ending, members: Sequence[Process], token: str) -> list[Process]:
    """The attempt's processes, and each `srun`'s tasks on this machine as if its children."""
    sruns = {process.pid: process for process in members if process.name == "srun"}
    known = [step.srun for step in ending.steps]
    for srun in sruns.values():  # Each has forked a helper of the same name.
        if srun.parent not in sruns and srun.identity not in known:
            ending.steps.append(_find_step(srun, token))
    tasks = [
        replace(task, parent=step.srun.pid)
        for step in ending.steps
        for task in filter(None, map(processes.find, step.tasks))
    ]
    return [*members, *processes.with_descendants(tasks)]


def _find_step(srun: Process, token: str) -> JobStep:
    from azsup.schedulers.slurm import commands

    try:
        found = commands.step_of(srun.pid, processes.environment(srun.pid).get("SLURM_JOB_ID"))
    except commands.SlurmError:
        found = None
    if found is None:  # It is still waiting for its nodes.
        return JobStep(srun.identity)
    step, nodes = found
    marked = processes.carrying(ATTEMPT_VARIABLE, token) if nodes == 1 else []
    inside = {process.pid: process for process in marked if _step_of(process) == step}
    tasks = [each.identity for each in inside.values() if each.parent not in inside]
    return JobStep(srun.identity, step, tasks)


def _step_of(process: Process) -> str:
    variables = processes.environment(process.pid)
    return f"{variables.get('SLURM_JOB_ID')}.{variables.get('SLURM_STEP_ID')}"


def signal_step(step: str, number: signal.Signals) -> None:
    """For tasks on other machines. If Slurm does not answer, the end of the grace ends them."""
    from azsup.schedulers.slurm import commands

    with contextlib.suppress(commands.SlurmError):
        commands.signal_step(step, number.name.removeprefix("SIG"))

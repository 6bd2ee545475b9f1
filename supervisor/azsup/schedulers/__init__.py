"""Where a run goes: straight to this machine, through its queue, or to Slurm.

Nothing outside this package asks which. `base.Scheduler` is the interface.
"""

from azsup.runs.folder import RunFolder
from azsup.runs.spec import Spec
from azsup.schedulers.base import Scheduler


def scheduler_for(folder: RunFolder, spec: Spec) -> Scheduler:
    # Imported late: every keeper and every `status` pays for what is loaded here.
    if spec.placement.in_job:
        from azsup.schedulers.slurm.in_job import InJobScheduler

        return InJobScheduler(folder, spec)
    if spec.placement.slurm is not None:
        from azsup.schedulers.slurm.scheduler import SlurmScheduler

        return SlurmScheduler(folder, spec)
    if spec.placement.waits:
        from azsup.schedulers.queue.scheduler import QueueScheduler

        return QueueScheduler(folder, spec)
    return Scheduler(folder, spec)

"""Starting this rank's device, and the backend that suits it."""

import torch

from azsup.trainer import Job
from azsup_trainers.common.device import Compute, open_device, open_job_device
from azsup_trainers.transformer.settings import TransformerSettings
from azsup_trainers.transformer.train.backend import Backend
from azsup_trainers.transformer.train.ranks import Ranks


def open_compute(job: Job[TransformerSettings], ranks: Ranks) -> Compute:
    if ranks.leads:
        return open_job_device(job)
    name = job.settings.device
    if name.startswith("cuda"):
        name = f"cuda:{(torch.device(name).index or 0) + ranks.local_rank}"
    return open_device(name, job.settings.precision)


def open_backend(job: Job[TransformerSettings], compute: Compute, ranks: Ranks) -> Backend:
    """Does what is slow to start now, before requests have to be answered in time."""
    settings = job.settings
    torch.optim.SGD([torch.zeros(1)])  # The first optimiser imports torch's compiler.
    if settings.threads:
        threads = max(1, settings.threads // ranks.local_count)
        if threads != settings.threads and ranks.leads:
            job.note(f"threads={settings.threads} are shared: {threads} for each rank")
        torch.set_num_threads(threads)
    if compute.is_cuda:
        # cuDNN's attention builds a plan for each new shape, and every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return Backend()
    from azsup_trainers.transformer.train.cpu_backend import CpuBackend  # Imports numba.

    return CpuBackend(torch.get_num_threads(), settings.d_model // settings.heads)

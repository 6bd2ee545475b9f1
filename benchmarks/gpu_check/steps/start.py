"""What the other steps rely on."""

import torch

from azsup.trainer import TrainerError
from azsup_trainers.common.device import open_device
from gpu_check.probe import Probe, StepFailed


def open_torch(probe: Probe) -> None:
    built = f"CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    probe.report("torch", None, f"{torch.__version__}, {built}")
    try:
        compute = open_device(probe.device)
    except TrainerError as error:
        raise StepFailed(
            f"{error.message}. See: scripts/azsup doctor. Without the GPU: --device cpu"
        ) from error
    if compute.is_cuda:
        card = torch.cuda.get_device_properties(compute.device)
        facts = f"capability {card.major}.{card.minor}, cuDNN {torch.backends.cudnn.version()}"
        probe.report("device", None, f"{card.name}, {facts}, in {compute.precision}")


def compile_kernels(_probe: Probe) -> None:
    """Into the user's cache, so that no measurement is charged for it."""
    from azsup_trainers.alphazero.search.warm_up import load_kernels

    load_kernels()

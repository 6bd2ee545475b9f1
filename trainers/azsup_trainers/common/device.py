"""The device and the precision that a trainer computes in."""

import contextlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from azsup.trainer import Job, TrainerError, UserError
from azsup_trainers.common.micro_batch import is_out_of_memory

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str  # fp32, bf16 or fp16

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        if self.precision == "fp32":
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, self.dtype)


def cpu_has_bf16() -> bool:
    """Natively: emulated bf16 is slower than fp32."""
    try:
        flags = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return False
    return bool(flags & {"avx512_bf16", "amx_bf16"})


def open_device(name: str, precision: str = "auto") -> Compute:
    """Start the device in this process. Raises a `cuda_init` error if that cannot be done."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind == "cuda":
        device = _start_cuda(int(index or 0))
        # is_bf16_supported() also says yes to emulation.
        fastest = "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    else:
        device = torch.device(name)
        np.finfo(np.float32), np.finfo(np.float64)  # Asked later, an older numpy would warn.
        torch.set_flush_denormal(True)
        fastest = "bf16" if cpu_has_bf16() else "fp32"
    return Compute(device, fastest if precision == "auto" else precision)


def open_job_device(job: Job[Any], small: bool = False) -> Compute:
    """`open_device` for a trainer's main process, which also says what `auto` became.

    With `small`, the products are too small for 16 bits to repay their casts on a GPU.
    """
    compute = open_device(job.settings.device, job.settings.precision)
    if job.settings.precision == "auto":
        reason = f"the fastest native on this {'GPU' if compute.is_cuda else 'CPU'}"
        if small and compute.is_cuda:
            compute, reason = Compute(compute.device, "fp32"), "the fastest for so small a network"
        job.adjusted("precision", compute.precision, f"was auto; {reason}")
    return compute


def note_idle_cards(job: Job[Any], compute: Compute, advice: str) -> None:
    """For a trainer that computes on one card."""
    if compute.is_cuda and (count := torch.cuda.device_count()) > 1:
        job.note(f"using one of the {count} visible GPUs, {compute.device}. {advice}")


def open_command_device(name: str, precision: str = "auto") -> Compute:
    """`open_device` for a trainer's own command, whose `--device` is `name`."""
    try:
        return open_device(name, precision)
    except TrainerError as error:
        raise UserError(f"{error.message}. Use --device cpu") from None


def _start_cuda(index: int) -> torch.device:
    on_cpu = "To train on the CPU instead, add --set device=cpu"
    if torch.version.cuda is None and torch.version.hip is None:
        raise TrainerError(
            "cuda_init",
            f"torch {torch.__version__} is a build without CUDA, so it cannot use the GPU",
            f"Install a CUDA build (see pytorch.org/get-started). {on_cpu}",
        )
    device = torch.device("cuda", index)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            torch.cuda.set_device(device)
            # A real kernel: a card too old or too new for this build fails only here.
            torch.ones(1, device=device).add_(1).item()
        except (RuntimeError, AssertionError) as error:
            if is_out_of_memory(error):
                raise TrainerError(
                    "gpu_oom",
                    f"{device} is too full to start on: other programs hold its memory",
                    f"Free it (azsup doctor shows who holds it), or choose another GPU. {on_cpu}",
                    retry=True,
                ) from error
            said = [str(error), *(str(warning.message) for warning in caught)]
            detail = "; ".join(text.strip().partition("\n")[0] for text in said)
            if torch.version.hip:
                build, check = f"ROCm {torch.version.hip}", "rocminfo lists the card"
            else:
                build = f"CUDA {torch.version.cuda}"
                check = "nvidia-smi works and shows that CUDA version or a later one"
            raise TrainerError(
                "cuda_init",
                f"torch (built for {build}) cannot use {device}: {detail}",
                f"Check that {check}; if not, update the driver or install a torch built for it. "
                f"{on_cpu}",
            ) from error
    # Only the new TF32 switch is ever touched: torch raises if it is mixed with the old ones.
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    return device

"""python -m benchmarks.gpu_busy [TRAINER...] [--profile NAME]... [--set KEY=VALUE]... [--quick]"""

import argparse
import contextlib
import ctypes
import importlib
import os
import sys
from collections import Counter
from unittest import mock

import simcuda
import torch
from simcuda import counts, phases, timeline

from azsup.hardware.gpus import Gpu
from azsup.hardware.machine import Hardware
from azsup.settings.layers import profile_layers, resolve, user_layers
from azsup.settings.profiles import load_profile
from azsup.settings.registry import load_trainer
from benchmarks.gpu_busy.table import costliest, table

TRAINERS = ("alphazero", "sac", "transformer")
PROFILES = ("gpu6gb", "gpu8gb", "rtx3060", "rtx4080", "rtx4090")
_GIB = 2**30


def count(name: str, profile: str, changes: list[str], quick: bool) -> dict[str, Counter[str]]:
    """What each phase asked of the card."""
    module, trainer = importlib.import_module(f"benchmarks.gpu_busy.{name}"), load_trainer(name)
    size = int(load_profile(profile).gpu_memory_gb or 12) * _GIB
    card = Gpu(index=0, uuid="GPU-0", name="simulated card", total_bytes=size, free_bytes=size)
    hardware = Hardware(gpus=(card,), cpus=8, free_memory_bytes=64 * _GIB)
    layers = profile_layers(trainer, profile, hardware) + user_layers(trainer, None, changes)
    settings = resolve(trainer, layers, hardware).model
    variables = {"SIMCUDA_MIB": str(size >> 20), "SIMCUDA_NO_MATH": "1"}
    with (
        mock.patch.dict(os.environ, variables),
        simcuda.installed(),
        phases.following_azsup(),
        contextlib.redirect_stdout(sys.stderr),
    ):
        module.work(settings, quick)
    left_out = {"outside", *module.LEFT_OUT}
    return {phase: each for phase, each in counts.phases.items() if phase not in left_out}


def _keep_all_memory() -> None:
    """Or handing the "card's" memory back to the kernel would count as the host's own work."""
    mmap_max, trim_threshold = -4, -1
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, -1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_busy")
    parser.add_argument("trainers", nargs="*", metavar="TRAINER", help=", ".join(TRAINERS))
    parser.add_argument("--profile", action="append", help="default: every GPU profile")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--quick", action="store_true", help="count a shorter stretch")
    parser.add_argument("--detail", action="store_true", help="list the costliest operators")
    options = parser.parse_args()
    if unknown := set(options.trainers) - set(TRAINERS):
        parser.error(f"no trainer is named {min(unknown)}. Choose from {', '.join(TRAINERS)}")
    torch.set_num_threads(1)
    _keep_all_memory()
    print(
        f"Simulated, not measured: an RTX 3060's roofline, {timeline.LAUNCH_S * 1e6:.0f} µs a "
        "launch, and this host's own CPU time."
    )
    for name in options.trainers or TRAINERS:
        for profile in options.profile or PROFILES:
            counted = count(name, profile, options.set, options.quick)
            print(f"\n{name}, {profile}", *table(counted), sep="\n", flush=True)
            if options.detail:
                print(*costliest(counted), sep="\n")


if __name__ == "__main__":
    main()

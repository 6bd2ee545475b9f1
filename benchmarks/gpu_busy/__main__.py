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
from simcuda import cost, counts, phases, timeline

from azsup.hardware.gpus import Gpu
from azsup.hardware.machine import Hardware
from azsup.settings.layers import profile_layers, resolve, user_layers
from azsup.settings.profiles import load_profile
from azsup.settings.registry import load_trainer
from benchmarks.gpu_busy.table import costliest, table

TRAINERS = ("alphazero", "sac", "transformer")
# Each profile's card, and its peaks: 16-bit TFLOPS with fp32 sums, fp32 TFLOPS, and GB a second.
CARDS = {
    "gpu6gb": ("RTX 2060", 26, 6.5, 336),
    "gpu8gb": ("RTX 3060 Ti", 32, 16.2, 448),
    "rtx3060": ("RTX 3060", 25, 12.7, 360),
    "rtx3090": ("RTX 3090", 71, 35.6, 936),
    "rtx4080": ("RTX 4080", 97, 48.7, 717),
    "rtx4090": ("RTX 4090", 165, 82.6, 1008),
}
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
    parser.add_argument("--own-card", action="store_true", help="use each profile's own roofline")
    options = parser.parse_args()
    if unknown := set(options.trainers) - set(TRAINERS):
        parser.error(f"no trainer is named {min(unknown)}. Choose from {', '.join(TRAINERS)}")
    torch.set_num_threads(1)
    _keep_all_memory()
    print(
        f"Simulated, not measured: a card's roofline, {timeline.LAUNCH_S * 1e6:.0f} µs a "
        "launch, and this host's own CPU time."
    )
    for name in options.trainers or TRAINERS:
        for profile in options.profile or PROFILES:
            card, half, full, bandwidth = CARDS.get(options.own_card and profile, CARDS["rtx3060"])
            cost.HALF_FLOPS, cost.FULL_FLOPS = half * 1e12, full * 1e12
            cost.BANDWIDTH = bandwidth * 1e9
            counted = count(name, profile, options.set, options.quick)
            print(f"\n{name}, {profile}, on an {card}", *table(counted), sep="\n", flush=True)
            if options.detail:
                print(*costliest(counted), sep="\n")


if __name__ == "__main__":
    main()

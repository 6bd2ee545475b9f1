"""GPUs that are not there, as the real NVML bindings see them."""

import subprocess
from pathlib import Path

GIB = 2**30
THERMAL, POWER = 0x20, 0x4
GPU_IS_LOST, DRIVER_MISMATCH = 15, 18
DGX_SPARK = {"name": "NVIDIA GB10", "major": 12, "minor": 1, "total": None, "used": None}


def build(folder):
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True
    )
    return folder


class Nvml:
    """Pass `env` to a new process: the library is found at start, through LD_LIBRARY_PATH."""

    def __init__(self, library_dir, file):
        self.file = file
        self.env = {"LD_LIBRARY_PATH": str(library_dir), "STAND_IN_NVML": str(file)}
        self.show({})

    def show(self, *gpus, **system):
        """A dict for each GPU, of changes to an idle RTX 3060. None means "not supported".

        `processes` maps pids to bytes. Any value may be "hang" or "error N". `slices` puts a card
        in MIG mode: a dict of changes for each, or None for a gap.
        """
        system = {"count": len(gpus), "driver": "580.65.06", "cuda": 13000, **system}
        lines = [f"-1.{key} {value}" for key, value in system.items() if value is not None]
        devices = {index: _idle_card(index) | changes for index, changes in enumerate(gpus)}
        for index, card in list(devices.items()):
            if (slices := card.pop("slices", None)) is not None:
                card |= {"mig": 1, "util": None}
            for place, changes in enumerate(slices or ()):
                if changes is not None:
                    devices[100 * (index + 1) + place] = _idle_slice(index, place) | changes
        for index, device in devices.items():
            for key, value in device.items():
                if isinstance(value, dict):
                    value = " ".join(f"{pid}:{used}" for pid, used in value.items())
                if value is not None:
                    lines.append(f"{index}.{key} {value}")
        partial = self.file.with_suffix(".new")
        partial.write_text("\n".join(lines) + "\n", errors="surrogateescape")
        partial.replace(self.file)


def uuid(index):
    return f"GPU-{index:x}a1b2c3d-0000-4000-8000-00000000000{index:x}"


def slice_uuid(card, place):
    return f"MIG-{card:x}{place:x}1b2c3d-0000-5000-8000-000000000000"


def _idle_slice(card, place):
    return {
        "name": "NVIDIA A100-SXM4-80GB MIG 1g.10gb",
        "uuid": slice_uuid(card, place),
        "total": 10 * GIB,
        "used": GIB // 64,
        "processes": {},
    }


def _idle_card(index):
    return {
        "name": "NVIDIA GeForce RTX 3060",
        "uuid": uuid(index),
        "total": 12 * GIB,
        "used": GIB // 4,
        "util": 0,
        "temperature": 40,
        "power_mw": 20_000,
        "limit_mw": 170_000,
        "major": 8,
        "minor": 6,
        "throttle": 0,
        "processes": {},
    }

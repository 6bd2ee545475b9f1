"""GPUs that are not there, as the real NVML bindings see them."""

import subprocess
from pathlib import Path

GIB = 2**30
THERMAL, POWER = 0x20, 0x4
DRIVER_MISMATCH = 18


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

        `processes` maps pids to bytes. Any value may be "hang".
        """
        system = {"count": len(gpus), "driver": "580.65.06", "cuda": 13000, **system}
        lines = [f"-1.{key} {value}" for key, value in system.items() if value is not None]
        for index, changes in enumerate(gpus):
            for key, value in (_idle_card(index) | changes).items():
                if isinstance(value, dict):
                    value = " ".join(f"{pid}:{used}" for pid, used in value.items())
                if value is not None:
                    lines.append(f"{index}.{key} {value}")
        partial = self.file.with_suffix(".new")
        partial.write_text("\n".join(lines) + "\n")
        partial.replace(self.file)


def uuid(index):
    return f"GPU-{index:x}a1b2c3d-0000-4000-8000-00000000000{index:x}"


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

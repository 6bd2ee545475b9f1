"""The card that a test gets: the real one for a test marked `gpu`, or else a simulated one."""

import contextlib
import importlib.metadata
import json
import os
from collections import Counter, defaultdict
from pathlib import Path

import pytest

SIMULATED_TORCH = "2.13."


def can_simulate():
    return importlib.metadata.version("torch").startswith(SIMULATED_TORCH)


class SimulatedCard:
    """For this process and all that it starts, with the stand-in NVML if the test has `azsup`."""

    def __init__(self, log, monkeypatch, nvml):
        self._log, self._monkeypatch, self.nvml = log, monkeypatch, nvml
        self._installed = contextlib.ExitStack()
        log.mkdir()
        monkeypatch.setenv("SIMCUDA_LOG", str(log))
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        self.configure()

    def configure(
        self, *, cards=1, mib=12288, taken_mib=0, capability="8.6", no_math=False, capture=""
    ):
        """New cards, for what starts from now on. `simcuda` says what the arguments mean."""
        import simcuda
        from simcuda import phases

        variables = {"CARDS": cards, "MIB": mib, "TAKEN_MIB": taken_mib, "CAPABILITY": capability}
        variables |= {"NO_MATH": "1" * no_math, "CAPTURE": capture}
        for name, value in variables.items():
            self._monkeypatch.setenv(f"SIMCUDA_{name}", str(value))
        if self.nvml:
            major, minor = capability.split(".")
            self.nvml.show(
                *[{"total": mib << 20, "used": 0, "major": major, "minor": minor}] * cards
            )
        self.close()
        self._installed.enter_context(simcuda.installed())
        self._installed.enter_context(phases.following_azsup())

    def counts(self):
        """Phase to `launches`, `syncs`, `captures` and so on, summed over the processes so far."""
        from simcuda import counts

        counts.save()
        total = defaultdict(Counter)
        for path in self._log.glob("*.json"):
            for phase, counted in json.loads(path.read_text()).items():
                total[phase].update(counted)
        return total

    def total(self):
        """The same, over all phases."""
        return sum(self.counts().values(), Counter())

    def faults(self):
        """Every error that a card raised, also those that the program caught."""
        path = self._log / "faults.txt"
        return path.read_text().splitlines() if path.exists() else []

    def close(self):
        self._installed.close()


@pytest.fixture
def simulated_card(request, tmp_path_factory, monkeypatch):
    """A `SimulatedCard`, even where there is a real one."""
    if not can_simulate():
        pytest.skip(f"the simulated card needs torch {SIMULATED_TORCH}*")
    nvml = request.getfixturevalue("nvml") if "azsup" in request.fixturenames else None
    card = SimulatedCard(tmp_path_factory.mktemp("card") / "log", monkeypatch, nvml)
    yield card
    card.close()


@pytest.fixture(autouse=True)
def _card_for_gpu_tests(request):
    if not request.node.get_closest_marker("gpu"):
        return
    import torch

    if not torch.cuda.is_available():
        if os.environ.get("SIMCUDA_CARDS") == "0":
            pytest.skip("needs an NVIDIA GPU")
        request.getfixturevalue("simulated_card")

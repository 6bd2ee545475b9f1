import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.driver import Azsup

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Tests run side by side, and torch's spinning threads would slow them all.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets that are kept beside the checkout, not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture
def azsup(tmp_path, monkeypatch):
    """The real command: see `tests.driver.Azsup`."""
    driver = Azsup(tmp_path)
    monkeypatch.setenv("AZSUP_HOME", str(driver.home))
    yield driver
    driver.close()

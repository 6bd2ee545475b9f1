from pathlib import Path

import pytest

from azsup.tui.sources import feed
from tests.trainer.plugins import install


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(feed, "INTERVAL_S", 0.25)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("COLORFGBG", raising=False)


@pytest.fixture
def quick_trainer(azsup, tmp_path, monkeypatch):
    install(Path(__file__).with_name("quick_trainer.py"), "quick", tmp_path / "site", monkeypatch)
    monkeypatch.chdir(azsup.cwd)

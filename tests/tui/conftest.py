import shutil
from pathlib import Path

import pytest

from azsup.tui.sources import feed


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(feed, "INTERVAL_S", 0.25)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("COLORFGBG", raising=False)


@pytest.fixture
def quick_trainer(azsup, tmp_path, monkeypatch):
    """Installs `quick_trainer.py` as a plug-in, for this process and those that it starts."""
    (info := tmp_path / "site" / "quick-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: quick\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[azsup.trainers]\nquick = quick_trainer:TRAINER\n")
    shutil.copy(Path(__file__).with_name("quick_trainer.py"), info.parent)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    monkeypatch.chdir(azsup.cwd)

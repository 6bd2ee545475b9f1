"""What was released keeps working. Nothing is ever taken out of surface.txt or the stored runs."""

import shutil
from pathlib import Path

import pytest

from tests.promises.surface import PINNED, surface

STORED = sorted(Path(__file__).parent.glob("runs-v*.tar.xz"))


def test_no_public_name_flag_or_key_has_gone():
    assert set(PINNED.read_text().splitlines()) - surface() == set()


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, azsup):
    shutil.unpack_archive(request.param, azsup.home)


@pytest.mark.parametrize(
    ("trainer", "longer"),
    [("alphazero", "iterations=2"), ("transformer", "epochs=2"), ("sac", "steps=400")],
)
def test_a_stored_run_opens_exports_and_goes_on(azsup, stored, trainer, longer):
    before, records = azsup.status(trainer), azsup.metrics(trainer)
    assert before["state"] == "finished" and before["checkpoint"].startswith(str(azsup.home))
    azsup("export", trainer, "--out", "model")
    assert (azsup.cwd / "model" / "weights.safetensors").exists()
    done = azsup("resume", trainer, "--follow", "--set", longer)
    assert "resuming from checkpoint" in done.stdout
    assert azsup.status(trainer)["step"] > before["step"]
    assert azsup.metrics(trainer)[: len(records)] == records != []


def test_a_stored_command_keeps_its_cause_and_log_and_runs_again(azsup, stored):
    assert azsup.status("command")["cause"]["kind"] == "exit"
    assert azsup("logs", "command").stdout == "loss=0.5\n"
    azsup("resume", "command", "--follow", expect=3)
    assert [record["loss"] for record in azsup.metrics("command")] == [0.5, 0.5]

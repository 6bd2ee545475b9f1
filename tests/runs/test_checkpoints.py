import json
import zipfile
import zlib

import pytest

from azsup.errors import UserError
from azsup.launch.trainers import plan_trainer
from azsup.runs.checkpoints import damage
from azsup.runs.snapshot import Checkpoint, Snapshot, State
from azsup.runs.spec import Policy
from tests.report.recorded import empty_run


@pytest.fixture
def saved(azsup):
    """Three checkpoints, of which the best is cut short and the newest has lost a file."""
    paths = [azsup.home / "runs/r/checkpoints" / f"00000{n}-step-{n}" for n in (1, 2, 3)]
    known = [Checkpoint(str(path), at, float(at)) for at, path in enumerate(paths)]
    snapshot = Snapshot(State.FINISHED, checkpoints=known, best=known[1])
    empty_run(azsup.home, "r", snapshot, trainer="alphazero")
    for path in paths:
        path.mkdir()
        (path / "weights.safetensors").write_bytes(weights := path.name.encode())
        checksums = {"weights.safetensors": zlib.crc32(weights), "state.safetensors": 0}
        (path / "checkpoint.json").write_text(json.dumps({"checksums": checksums}))
    (paths[1] / "weights.safetensors").write_bytes(b"0000")
    (paths[2] / "weights.safetensors").unlink()
    return paths


def test_export_refuses_a_damaged_checkpoint_and_offers_the_newest_whole_one(azsup, saved):
    said = azsup("export", "r", "--out", "model", expect=2).stderr
    assert "does not match its checksum" in said and "give r/000001-step-1 in place" in said
    assert not (azsup.cwd / "model").exists()
    azsup("export", "r/000001-step-1", "--out", "model")
    assert (azsup.cwd / "model/weights.safetensors").read_text() == "000001-step-1"


def test_a_branch_checks_the_checkpoint_that_it_starts_from(saved):
    def branch(reference):
        return plan_trainer(None, Policy(), profile="cpu", branch_from=reference)

    with pytest.raises(UserError, match="r/000001-step-1"):
        branch("r")
    with pytest.raises(UserError, match=r"weights\.safetensors is missing"):
        branch("r/000003-step-3")
    assert {path.parent for path in branch("r/000001-step-1").initial_files} == {saved[0]}


def test_a_script_s_own_files_are_checked_for_being_cut_short(tmp_path):
    header = json.dumps({"__metadata__": {}, "w": {"data_offsets": [0, 64]}}).encode()
    (tmp_path / "m.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(64))
    with zipfile.ZipFile(tmp_path / "m.pt", "w") as archive:
        archive.writestr("data.pkl", bytes(500))
    for path in list(tmp_path.iterdir()):
        whole = path.read_bytes()
        assert damage(tmp_path, ["*"], needs_manifest=False) is None
        for length in (0, 20, len(whole) - 30):
            path.write_bytes(whole[:length])
            assert damage(tmp_path, ["*"], needs_manifest=False) == f"{path.name} is cut short"
        path.write_bytes(whole)

import subprocess
import sys

import pytest

from azsup.errors import UserError
from azsup.hardware.machine import Hardware
from azsup.settings.layers import profile_layers, resolve, user_layers
from azsup_trainers.alphazero.registration import TRAINER

FILES = {
    "config.yaml": """
defaults:
  - _self_
  - game: dots_and_boxes
  - model: resnet
  - trainer: alphazero
num_self_play_games: 200
train_epochs: 200
weight_decay: 1e-4
arena_mode: gpu_parallel
cpuct: 1.25
cuda: true
use_amp: false
""",
    "game/dots_and_boxes.yaml": "name: dots_and_boxes\nnum_rows: 4\nnum_cols: 6\n",
    "model/resnet.yaml": "num_filters: 128\nnum_blocks: 6\nnum_residual_blocks: 9\ndropout: 0\n",
    "trainer/alphazero.yaml": "num_episodes: 50\nepochs: 10\nlr: 0.003\narena_compare: 10\n",
}


def read(folder, files, profile="cpu"):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    machine = Hardware(cpus=8)
    layers = profile_layers(TRAINER, profile, machine)
    return resolve(TRAINER, layers + user_layers(TRAINER, folder / "config.yaml", []), machine)


def test_a_hydra_tree_is_read_and_its_top_level_wins(tmp_path):
    resolved = read(tmp_path, FILES)
    expected = {"rows": 4, "cols": 6, "network": "resnet", "filters": 128, "blocks": 6}
    expected |= {"games": 200, "epochs": 200, "learning_rate": 0.003, "weight_decay": 1e-4}
    expected |= {"arena_games": 10, "arena_mode": "gpu", "precision": "fp32"}
    assert resolved.model.model_dump(include=set(expected)) == expected
    note = resolved.notes[0]
    assert note.endswith("game.name, model.dropout, model.num_residual_blocks, cpuct, cuda")


@pytest.mark.parametrize(
    ("older", "mode"),
    [
        ("serial", "batch"),
        ("gpu_thread", "batch"),
        ("batch", "batch"),
        ("multiprocess", "cpu"),
        ("gpu_multiprocess", "gpu"),
    ],
)
def test_a_flat_file_is_read_with_any_of_its_arena_modes(tmp_path, older, mode):
    text = f"num_res_blocks: 3\nnum_parallel_workers: 5\narena_games: 8\narena_mode: {older}\n"
    settings = read(tmp_path, {"config.yaml": text}).model
    assert (settings.blocks, settings.workers, settings.arena_games) == (3, 5, 8)
    assert settings.arena_mode == mode


def test_a_file_of_our_own_keys_passes_unchanged(tmp_path):
    resolved = read(tmp_path, {"config.yaml": "filters: 32\nseed: 7\n"})
    assert (resolved.model.network, resolved.model.seed) == ("graph", 7)
    assert "ignored" not in str(resolved.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("simulatons: 3", "Did you mean simulations"),
        ("defaults: [{game: absent}]", "cannot read .*absent.yaml"),
        ("defaults: game", "should be a list"),
        ("model: resnet", "should be a section"),
        ("num_rows: 11", "rows=11 is not valid"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, {"config.yaml": text})


def test_an_older_files_threshold_is_the_whole_gate(tmp_path):
    settings = read(tmp_path, {"config.yaml": "update_threshold: 0.6"}, "rtx3060").model
    assert (settings.promote_at, settings.promote_confidence) == (0.6, 0)


def test_registering_the_trainer_and_its_commands_imports_nothing_heavy():
    code = (
        "import sys, azsup_trainers.alphazero.registration, azsup_trainers.alphazero.play.commands;"
        "print(*{'torch', 'numpy', 'numba', 'textual'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

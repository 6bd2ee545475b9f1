import subprocess
import sys

import pytest

from azsup.hardware.machine import Hardware
from azsup.settings.layers import Layer, profile_layers, resolve
from azsup.trainer import UserError
from azsup_trainers.transformer.registration import TRAINER

TWO_CORES = Hardware(cpus=2)


def checked(**values):
    settings = resolve(TRAINER, [Layer("--set", values)], TWO_CORES).model
    settings.check_inputs()
    return settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"batch_size": 0}, "batch_size=0 is not valid"),
        ({"workers": -1}, "workers=-1 is not valid"),
        ({"device": "tpu"}, "use auto, cpu, cuda"),
        ({"d_model": 100, "heads": 4}, "multiple of 2 × heads"),
        ({"train_target": "a.de"}, "set train_source too"),
        ({"fields": "en"}, "like 2,1 or en,de"),
        ({"train_source": "missing.tsv"}, r"cannot read \S+missing.tsv"),
        ({"train_source": "."}, "not a regular file"),
        ({"train_source": "empty"}, "no sentence pairs"),
        ({"source_vocabulary": "empty"}, "not a SentencePiece model"),
        ({"source_vocabulary": __file__}, "not a SentencePiece model"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(tmp_path, monkeypatch, values, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    with pytest.raises(UserError, match=message):
        checked(**values)


def test_threads_are_settled_at_launch(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (checked().threads, checked(threads=8).threads) == (1, 2)
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert checked().threads == 2


@pytest.mark.parametrize(
    "name", ["cpu", "gpu6gb", "gpu8gb", "rtx3060", "rtx4080", "rtx3090", "rtx4090"]
)
def test_every_profile_has_a_model_and_from_12_gb_it_is_the_base_one(name):
    resolved = resolve(TRAINER, profile_layers(TRAINER, name, TWO_CORES), TWO_CORES)
    model = resolved.model
    assert resolved.settings["d_model"].source.startswith("profile")
    is_base = (model.encoder_layers, model.decoder_layers, model.d_model) == (6, 6, 512)
    assert is_base == name.startswith("rtx")


def test_registration_and_commands_load_without_torch_or_numpy():
    code = (
        "import sys, azsup_trainers.transformer.registration, azsup_trainers.transformer.commands;"
        "print({'torch', 'numpy', 'sentencepiece'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

import tomllib
from typing import Literal

import pytest

from azsup.settings.documents import read_document
from azsup.settings.layers import profile_layers, resolve, user_layers
from azsup.settings.profiles import pick_profile, profile_files
from azsup.settings.registry import load_trainer, trainer_names
from azsup.trainer import Gpu, Hardware, Memory, Settings, Trainer, UserError, setting

GIB = 2**30
CPU = Hardware(cpus=2, free_memory_bytes=64 * GIB)


class Toy(Settings):
    batch_size: int = setting(8, "", ge=1)
    micro_batch: int = setting(8, "", "lowerable", ge=1)
    rate: float = setting(0.1, "")
    mode: Literal["batch", "cpu"] = setting("batch", "", "live")
    data: str | None = setting(None, "", "path")

    def estimate_memory(self):
        return Memory(host_bytes=GIB, gpu_bytes=(2 + self.micro_batch) * GIB)


TOY = Trainer(name="alphazero", summary="", settings=Toy, train="")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AZSUP_HOME", str(tmp_path))
    (tmp_path / "profiles").mkdir()


def card(name, gib, free_gib=None):
    gpu = Gpu(0, name=name, total_bytes=int(gib * GIB), free_bytes=int((free_gib or gib) * GIB))
    return Hardware(16, 256 * GIB, (gpu,))


def from_config(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(TOY, user_layers(TOY, tmp_path / name, []), CPU).model


def test_each_layer_beats_the_one_before_and_is_named_as_the_source(tmp_path):
    (tmp_path / "profiles/base.toml").write_text("seed = 1\n[alphazero]\nrate = 1\nbatch_size = 1")
    (tmp_path / "profiles/mine.yaml").write_text("extends: base\nalphazero: {rate: 2, mode: cpu}")
    (tmp_path / "c.json").write_text('{"batch_size": 3, "mode": "batch", "data": "x.txt"}')
    layers = profile_layers(TOY, "Mine", CPU) + user_layers(
        TOY, tmp_path / "c.json", ["Batch-Size=4", "workers=9"]
    )
    resolved = resolve(TOY, layers, CPU)
    seen = {key: (each.value, each.source) for key, each in resolved.settings.items()}
    assert seen["seed"] == (1, "profile base") and seen["rate"] == (2, "profile mine")
    assert seen["mode"] == ("batch", "config c.json") and seen["batch_size"] == (4, "--set")
    assert seen["data"][0] == str(tmp_path / "x.txt")
    assert "workers=2 (was 9; only 2 CPUs are usable)" in resolved.notes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.toml", "\ufeffBatch_Size = 2_000_000\r\n\r\nrate =\xa01e-3\r\nmode = 'CPU'\r\n"),
        ("a.YML", "batch-size: 2e6\nrate: 1e-3\nmode: cpu\n".encode("utf-16")),
        ("a.json", '{"alphazero": {"batch_size": "2_000_000", "rate": "1e-3", "mode": " cpu"}}'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name, content):
    model = from_config(tmp_path, name, content)
    assert (model.batch_size, model.rate, model.mode) == (2_000_000, 0.001, "cpu")


def test_a_leading_zero_in_yaml_is_not_octal(tmp_path):
    assert from_config(tmp_path, "a.yaml", "seed: 010").seed == 10


BOMB = "a0: &a0 [1, 1, 1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", "batch_sise = 3", "Did you mean batch_size?"),
        ("a.toml", "mode = 'bach'", "Did you mean batch?"),
        ("a.toml", "batch_size = true", "batch_size=true is not valid"),
        ("a.toml", "rate = nan", "finite"),
        ("a.toml", "rate = ", "not usable as TOML"),
        ("a.yaml", "rate: 1\nrate: 2", "given twice"),
        ("a.yaml", "- 1", "expected keys"),
        ("a.yaml", BOMB, "more than 10,000 values"),
        ("a.json", "[" * 100_000, "nested more than"),
        ("a.json", " " * 300_000, "too large"),
        ("a.toml", b"# \xe9\n", "line 1: not UTF-8"),
        ("a.toml", "\n", "is empty"),
        ("a.toml", "```toml\nrate = 1\n```", "Remove the ``` lines"),
        ("a.yaml", "alphazero:\n\trate: 1", "not tabs"),
        ("a.yaml", "rate:", "rate has no value"),
        ("a.yaml", "time_budget: 1:30", "not a duration"),
        ("a.json", '{"rate": 1,}', "no comma after the last"),
        ("a.json", '// mine\n{"rate": 1}', "no comments"),
        ("a.ini", "", "Name it .toml"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_gets_a_message_that_names_it(tmp_path, name, content, message):
    with pytest.raises(UserError) as raised:
        from_config(tmp_path, name, content)
    assert message in str(raised.value) and name in str(raised.value)


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "x = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", '"a=,"', " 'a#' "])
def test_a_long_dotted_key_is_refused_before_it_is_parsed(tmp_path, monkeypatch, form, part):
    monkeypatch.setattr(tomllib, "loads", None)
    with pytest.raises(UserError, match="nested more than 16"):
        from_config(tmp_path, "a.toml", form.format(".".join([part] * 20_000)))


def test_dots_in_strings_comments_and_numbers_are_no_nesting(tmp_path):
    dots = "a." * 40
    text = f'# {dots}\na = \'{dots}\'\nb = """\n\\"{dots}"""\nc = [{"0.5, " * 40}]'
    (path := tmp_path / "a.toml").write_text(text)
    assert read_document(path) == {"a": dots, "b": f'"{dots}', "c": [0.5] * 40}


def test_profiles_that_extend_each_other_are_refused(tmp_path):
    (tmp_path / "profiles/a.toml").write_text('extends = "b"')
    (tmp_path / "profiles/b.toml").write_text('extends = "a"')
    with pytest.raises(UserError, match="circle"):
        profile_layers(TOY, "a", CPU)


def test_a_users_profile_can_extend_the_shipped_one_of_its_name(tmp_path):
    (tmp_path / "profiles/rtx3060.toml").write_text('extends = "RTX-3060"\n[alphazero]\ngames = 7')
    trainer = load_trainer("alphazero")
    model = resolve(trainer, profile_layers(trainer, "rtx 3060", CPU), CPU).model
    assert (model.games, model.filters, model.device) == (7, 128, "cpu")


@pytest.mark.parametrize(
    ("hardware", "profile"),
    [
        (CPU, "cpu"),
        (card("NVIDIA GeForce RTX 3060", 11.76), "rtx3060"),
        (card("NVIDIA GeForce RTX 3060 Laptop GPU", 6), "gpu6gb"),
        (card("NVIDIA GeForce RTX 4090 Laptop GPU", 16), "rtx4080"),
        (card("NVIDIA GeForce RTX 3090", 24), "rtx3090"),
        (card("NVIDIA GeForce RTX 3080", 10), "gpu8gb"),
        (card("NVIDIA A100-SXM4-40GB", 40), "rtx4090"),
        (card("NVIDIA H100 80GB HBM3", 79.6), "rtx4090"),
        (card("NVIDIA GeForce GTX 1650", 4), "gpu6gb"),
        (Hardware(4, gpu_problem="mismatch"), "gpu6gb"),
    ],
)
def test_auto_picks_by_the_card(hardware, profile):
    assert pick_profile(hardware)[0] == profile


@pytest.mark.parametrize("name", trainer_names())
def test_every_shipped_profile_is_valid_and_fits_its_own_card(name):
    trainer = load_trainer(name)
    sizes = {"gpu6gb": 6, "gpu8gb": 8, "rtx3060": 12, "rtx4080": 16, "rtx3090": 24, "rtx4090": 24}
    assert {path.stem for path in profile_files()} == {"cpu", *sizes}
    for profile, gib in sizes.items():
        hardware = card("card", gib, free_gib=gib - 0.7)
        assert (
            resolve(trainer, profile_layers(trainer, profile, hardware), hardware).model.device
            == "cuda"
        )


def test_a_run_too_large_for_the_free_memory_is_lowered_in_the_open_or_refused():
    resolved = resolve(TOY, [], card("card", 12, free_gib=5))
    assert resolved.model.micro_batch == 2 and resolved.model.batch_size == 8
    assert "needs about 10.0 GiB of GPU memory, and 5.0 GiB is free" in resolved.notes[-1]
    with pytest.raises(UserError, match="--force"):
        resolve(TOY, [], card("card", 12, free_gib=2))
    assert resolve(TOY, [], card("card", 12, free_gib=2), check_memory=False).model.micro_batch == 8

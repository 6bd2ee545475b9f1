import json
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from azsup.trainer import UserError
from azsup_trainers.sac.commands import app
from azsup_trainers.sac.pcb import task
from azsup_trainers.sac.pcb.board import BACK, Pad, Part
from azsup_trainers.sac.pcb.formats.files import read_boards
from azsup_trainers.sac.pcb.placer import placement, polish
from azsup_trainers.sac.pcb.placer.rollouts import measure
from tests.trainers.sac.pcb.boards import ELL, KICAD, board_of, resistor
from tests.trainers.sac.small import SMALL_PCB, trained


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Barely trained, on the generated circuits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task, "compile_kernels", lambda *_: None)
        return trained(tmp_path_factory.mktemp("run"), **SMALL_PCB).path.parent


@pytest.fixture
def place(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*options, text=KICAD, out="out.kicad_pcb", run=run):
        (tmp_path / "in.kicad_pcb").write_text(text)
        words = ["place", str(run), "in.kicad_pcb", "--out", out, "--tries", "2", *options]
        try:
            return CliRunner().invoke(app, words, catch_exceptions=False)
        finally:
            assert (tmp_path / "in.kicad_pcb").read_text() == text

    return call


def written(folder, gap=0.0):
    (board,) = read_boards(folder / "out.kicad_pcb").boards
    return board, measure(board, board.poses, gap)


def polished(board, gap=0.2, tries=2):
    rng = np.random.default_rng(0)
    return placement.best_polished(board, [board.poses] * tries, gap, rng, lambda _: None)


def test_the_written_board_is_legal_and_is_what_was_reported(place, tmp_path):
    result = place("--json", "--gap", "0.5")
    board, layout = written(tmp_path, 0.5)
    assert result.exit_code == 0 and layout.legal and board.poses[0].tolist() == [110, 60, 0]
    totals = {"hpwl_before": 13, "hpwl_after": layout.hpwl, "overlaps": 0, "outside": 0}
    assert json.loads(result.stdout) == pytest.approx(totals, abs=1e-5) and layout.hpwl < 4
    assert "tracks no longer fit" in result.stderr


def test_no_polish_gives_the_policys_own_layout(place, tmp_path, monkeypatch):
    by_policy = place().stdout.splitlines()[2].split()[3]
    monkeypatch.setattr(polish, "anneal", None)
    assert place("--no-polish").exit_code == 0
    assert f"{written(tmp_path)[1].hpwl:.2f}" == by_policy


def test_both_layouts_are_drawn_and_names_stay_text(place, tmp_path):
    place(text=KICAD.replace('"R1"', '"<b>&\x1b[2J"'))
    texts = [node.text for node in ElementTree.parse(tmp_path / "out.svg").findall(".//{*}text")]
    assert texts.count("<b>&?[2J") == 2 and "in, before: 13.00 mm" in texts


def test_when_nothing_fits_it_says_so(place):
    result = place("--json", text=KICAD.replace("(end 3 1)", "(end 30 1)"))
    assert result.exit_code == 1 and json.loads(result.stdout)["outside"] == 1
    assert "no legal layout" in result.stderr and "--lock R1" in result.stderr


def test_a_gap_that_cannot_be_kept_is_reported(place, tmp_path):
    result = place("--gap", "9")
    assert result.exit_code == 0 and written(tmp_path)[1].legal
    assert "a gap of 9.0 mm was not reached" in result.stderr


def test_locked_by_option_a_part_stays(place, tmp_path):
    assert "tracks" not in place("--lock", "r*").stderr
    assert (tmp_path / "out.kicad_pcb").read_text() == KICAD


def test_the_source_is_never_overwritten(place, tmp_path):
    (tmp_path / "link.kicad_pcb").symlink_to("in.kicad_pcb")
    (tmp_path / "beside.svg").symlink_to("in.kicad_pcb")
    for out in ("in.kicad_pcb", f"../{tmp_path.name}/in.kicad_pcb", "link.kicad_pcb", "beside"):
        with pytest.raises(UserError, match="never overwritten"):
            place(out=out)


def test_bad_requests_are_refused_before_any_work(place, tmp_path):
    with pytest.raises(UserError, match="folder that exists"):
        place(out="nowhere/out.kicad_pcb")
    with pytest.raises(UserError, match=r"end it in \.kicad_pcb"):
        place(out="out.pcb")
    with pytest.raises(UserError, match=r"matches no part\. There are: R1, U1"):
        place("--lock", "J1")
    with pytest.raises(UserError, match="was trained on Pendulum-v1"):
        place(run=trained(tmp_path / "other", steps=1, eval_episodes=1).path)


def test_the_polish_finds_a_known_optimum_from_a_pile_off_the_board():
    chip = Part("U", 4, 4, True, (Pad(2, 0, 1), Pad(-2, 0, 2)))
    parts = [resistor(first=1, second=8), resistor(first=2, second=9, side=BACK)]
    board = board_of([(chip, (20, 4, 0)), *((part, (50, 50, 0)) for part in parts)], ELL)
    best = polished(board)
    # In front, the gap and the pad's distance from the body's end; behind, right under the pin.
    assert best.hpwl == pytest.approx(0.2 + 0.5, abs=0.02)
    assert measure(board, best.poses, 0.2).legal


def test_the_polish_comes_within_3_percent_of_the_best_known(shared_data):
    board = read_boards(shared_data / "pcb" / "base" / "training.pcb").boards[3]
    best = polished(board, tries=6)
    assert measure(board, best.poses, 0.2).legal and best.hpwl < 1.03 * 25.53


def test_a_crowded_real_board_is_legalised(shared_data):
    (board,) = read_boards(shared_data / "kicad" / "k6_7segment.kicad_pcb").boards
    assert not measure(board, board.poses).legal
    assert measure(board, polished(board).poses, 0.2).legal

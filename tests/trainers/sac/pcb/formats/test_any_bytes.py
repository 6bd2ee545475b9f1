import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from azsup.trainer import UserError
from azsup_trainers.sac.pcb.board import Malformed
from azsup_trainers.sac.pcb.formats import sexpr
from azsup_trainers.sac.pcb.formats.files import read_boards
from azsup_trainers.sac.pcb.formats.generated import generate
from tests.damage import damaged, result_or_clear_error
from tests.trainers.sac.pcb.boards import KICAD

CURVED = KICAD.replace(
    '(fp_rect (start -1 -1) (end 3 1) (layer "F.CrtYd"))',
    '(fp_arc (start 0 0) (mid 1 1) (end 2 0) (layer "F.CrtYd")) (zone (polygon (pts (xy 1 1))))'
    '(fp_poly (pts (xy 0 0) (xy 1 2)) (layer "F.CrtYd"))'
    '(fp_circle (center 0 0) (end 1 0) (layer "F.CrtYd"))',
)
SAMPLES = KICAD.encode(), CURVED.encode(), KICAD.encode("utf-16"), generate(1).encode()


@settings(max_examples=400)
@given(damaged(*SAMPLES))
def test_any_bytes_give_a_board_that_can_be_written_or_a_clear_error(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any.pcb").write_bytes(content)
    with result_or_clear_error(path):
        file = read_boards(path)
        assert all(np.isfinite(board.poses).all() for board in file.boards)
        assert file.content([board.poses for board in file.boards]) == content
        moved = [
            board.poses + [[(not part.locked)] for part in board.parts] for board in file.boards
        ]
        path.write_bytes(file.content(moved))


@settings(max_examples=200)
@given(st.text('()"\\ \na1', max_size=30))
def test_any_s_expression_gives_its_whole_list_or_a_line(text):
    try:
        root = sexpr.parse(f"({text}")
    except Malformed as error:
        assert 1 <= error.line <= 1 + text.count("\n")
    else:
        assert root.start == 0 and not text[root.end - 1 :].strip()


def test_a_small_file_of_huge_circles_is_refused_before_it_fills_memory(tmp_path):
    circles = "(fp_circle (center 0 0) (end 9000 0) (layer F.CrtYd))" * 10_000
    (path := tmp_path / "b").write_text(KICAD.replace("(at 115 66 30)", f"(at 0 0) {circles}"))
    with pytest.raises(UserError, match="arcs and circles"):
        read_boards(path)


def test_damaged_utf16_is_written_back_as_it_came(tmp_path):
    content = KICAD.replace("pcbnew", "pcb\ud800").encode("utf-16", "surrogatepass")
    (path := tmp_path / "b").write_bytes(content)
    file = read_boards(path)
    assert file.content([file.boards[0].poses]) == content

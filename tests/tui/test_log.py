from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from azsup.runs.output import output_end
from azsup.tui.cells import folded, plain, span, width_of, wrapped
from azsup.tui.colours import coloured
from azsup.tui.sources.output import rows_after, rows_before
from tests.report.recorded import empty_run, write_output


def shown(folder):
    forwards = list(rows_after(folder, 0))
    assert forwards == list(rows_before(folder, output_end(folder)))[::-1]
    return [row.text for row in forwards]


def test_lines_read_the_same_in_both_directions_across_pieces(tmp_path):
    folder, lines = empty_run(tmp_path, "r"), [f"é{n}" * (n % 50) for n in range(900)]
    data = "\r\n".join(lines).encode()
    write_output(folder, data[:20_001])
    write_output(folder, data[20_001:], start=20_001)
    assert shown(folder) == lines


def test_a_progress_bar_takes_one_line_however_often_it_is_drawn(tmp_path):
    folder = empty_run(tmp_path, "r")
    bar = b"".join(b"\r%d/100000" % done for done in range(100_001))
    write_output(
        folder, b"before\n" + bar + b"\nkeras 1\x08\x08\x08\x08\x08\x08\x08keras 2\n" + bar[:30]
    )
    assert shown(folder) == ["before", "100000/100000", "keras 2", "3/"]


def test_the_end_of_a_huge_log_is_read_without_the_rest(tmp_path):
    folder = empty_run(tmp_path, "r")
    with (folder.output_dir / f"log.{0:015}").open("wb") as file:
        file.seek(100 << 30)  # A hole, which takes no space but minutes to read.
        file.write(b"\none\ntwo\n")
    assert [row.text for row in islice(rows_before(folder, output_end(folder)), 2)] == [
        "two",
        "one",
    ]


def test_colours_are_kept_and_every_other_code_and_markup_is_inert(tmp_path):
    folder = empty_run(tmp_path, "r")
    codes = "\x1b[1;31mred\x1b[22;38;2;1;2;3mrgb\x1b[0;5;8m[b]plain\x1b[2J\x1b]52;c;aGk=\x07\x1b[A!"
    write_output(folder, codes.encode())
    [line] = map(coloured, shown(folder))
    assert [part[:2] for part in line] == [
        ("red", "bold bad"),
        ("rgb", "#010203"),
        ("[b]plain!", ""),
    ]


@given(st.text("ab 漢\u0301", max_size=60), st.integers(2, 12))
def test_folding_and_wrapping_keep_every_letter_within_the_width(text, width):
    for rows in (folded([span(text[:9]), span(text[9:])], width), wrapped(text, width)):
        assert all(width_of(row) <= width for row in rows)
        assert "".join(map(plain, rows)).replace(" ", "") == text.replace(" ", "")

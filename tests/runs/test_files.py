import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.runs import files
from azsup.runs.text import MAX_LINE, Lines, inert
from azsup.units import format_duration, parse_duration


def test_a_torn_line_costs_only_itself(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"a":1}\n{"a":')
    assert files.read_from(path, 0) == ([{"a": 1}], 8)
    files.append(path, {"a": 3})
    assert list(files.read_all(path)) == [{"a": 1}, {"a": 3}]


@given(st.text(st.sampled_from("\x1b[]0;m\x07\\P\x9b\r\x08a2J") | st.characters()))
def test_inert_text_has_no_control_character(text):
    assert not any(unicodedata.category(each) == "Cc" for each in inert(text))


def test_only_colours_are_kept():
    assert inert("\x1b[2J\x1b[31mred\x1b[0m\x1b]0;t\x07", colours=True) == "\x1b[31mred\x1b[0m"


def test_an_endless_line_is_folded_and_loses_nothing():
    lines = Lines()
    folded = [line for _ in range(50) for line in lines.feed(b"x" * 1000)] + lines.finish()
    assert max(map(len, folded)) == MAX_LINE and sum(map(len, folded)) == 50_000


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("90s", 90), ("5M", 300), ("1h 30m", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize("text", ["", "-5", "nan", "5 minutes", "30m1h"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(ValueError, match="1h30m"):
        parse_duration(text)

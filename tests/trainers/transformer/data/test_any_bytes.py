import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from azsup_trainers.transformer.data.pairs import PairFiles, Skips
from tests.damage import damaged, result_or_clear_error
from tests.trainers.transformer.data.test_pairs import FORMS, TSV

SAMPLES = (
    *map(str.encode, FORMS.values()),
    TSV.encode("utf-16"),
    gzip.compress(TSV.encode(), mtime=0),
)


def check(path, content, target=None, fields=None):
    path.write_bytes(content)
    with result_or_clear_error(path):
        for pair in PairFiles(path, target, fields).read(Skips()):
            for side in (pair.source, pair.target):
                assert side.encode() and side.splitlines() == [side]


@settings(max_examples=500)
@given(
    damaged(*SAMPLES),
    st.sampled_from(["any", "any.tsv", "any.json"]),
    st.sampled_from([None, None, "2,1", "src,tgt", "aligned"]),
)
def test_any_bytes_give_pairs_or_a_clear_error(tmp_path_factory, content, name, fields):
    path = tmp_path_factory.getbasetemp() / name
    check(path, content, *((path,) if fields == "aligned" else (None, fields)))


@pytest.mark.parametrize(
    ("start", "repeated", "count"),
    [
        ("a\tb", "\u0301\u0316", 400_000),  # Unicode's normalisation sorts these, in square time.
        ("[[], 1.", "1", 60_000_000),
        ("[", "[", 2_000_000),
        ('a\t"', '""\n', 100_000),
    ],
    ids=["marks", "number", "nesting", "quotes"],
)
def test_long_runs_take_bounded_time(tmp_path, start, repeated, count):
    check(tmp_path / "a", gzip.compress((start + repeated * count).encode(), 1))

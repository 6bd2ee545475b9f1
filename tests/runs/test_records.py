import ast
import math
from dataclasses import fields
from pathlib import Path

import pytest

import azsup
from azsup.runs import events
from azsup.runs.records import RecordError, decode
from azsup.runs.spec import Spec
from azsup.runs.usage import parse_usage

SPEC = {"name": "r", "created": 1, "command": ["true"]}
SENDER = {"time": 1.0, "clock_s": 0.5, "pid": 7, "rank": 0}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"created": "today"}, "created: expected a time in Unix seconds, not 'today'"),
        ({"command": "true"}, "command: expected a list, not 'true'"),
        ({"policy": {"retries": 1.5}}, "policy: retries: expected a whole number, not 1.5"),
        ({"settings": {"lr": {"value": 1}}}, "settings: source is missing"),
    ],
)
def test_a_wrong_type_is_named_by_its_key(change, problem):
    with pytest.raises(RecordError) as raised:
        decode(Spec, SPEC | change)
    assert str(raised.value) == problem


def test_a_damaged_usage_sample_is_skipped():
    records = [{"time": 1, "gpus": 7}, {"time": 2, "gpus": [{"index": 0, "throttled": ["power"]}]}]
    assert [sample.gpus[0].throttled for sample in parse_usage(records)] == [("power",)]


@pytest.mark.parametrize(
    ("record", "read", "problems"),
    [
        ({"kind": "note", "text": "x"}, 1, []),
        ({"kind": "nate", "text": "x"}, 0, ["unknown kind 'nate'"]),
        ({"kind": "note", "txet": "x"}, 0, ["note: unknown key 'txet'", "note: text is missing"]),
        ({"kind": "paused", "since": 3}, 1, ["paused: unknown key 'since'"]),
        ({"kind": ["note"]}, 0, ["unknown kind ['note']"]),
    ],
)
def test_no_misspelt_event_vanishes_silently(record, read, problems):
    heard = []
    assert len(list(events.parse_events([SENDER | record], heard.append))) == read
    assert heard == problems


def test_every_report_in_the_source_fits_its_record():
    sources = (path.read_text() for path in Path(azsup.__file__).parent.rglob("*.py"))
    calls = [
        node
        for source in sources
        if "link.report(" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "link.report"
    ]
    assert len(calls) > 10
    for call in calls:
        if isinstance(call.args[0], ast.Constant):
            known = {field.name for field in fields(events.KINDS[call.args[0].value])}
            assert {each.arg for each in call.keywords if each.arg} <= known, ast.unparse(call)


def test_a_save_is_kept_whatever_its_step_and_a_bad_report_is_in_the_journal(azsup):
    source = """
        import azsup, fractions, math
        from azsup.client import link
        for name, step in dict(a=math.inf, b=math.nan, c="last", d=fractions.Fraction(4)).items():
            azsup.saved(name, step=step)
        link.report("note", txet="lost")
    """
    azsup("run", "--name", "r", "--", *azsup.script(source))
    snapshot = azsup.folder().read_snapshot()
    assert [each.step for each in snapshot.checkpoints] == [None, None, None, 4]
    assert math.isfinite(snapshot.furthest_step)
    assert "not understood: note: unknown key 'txet'" in azsup.journal()

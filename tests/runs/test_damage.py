"""Whatever a stored record holds, the commands that read it answer or say what is wrong."""

import contextlib
import copy
import json
import random
import shutil

import pytest

from azsup.cli.app import dispatch
from azsup.errors import UserError
from azsup.runs import files
from azsup.runs.journal import Throttle
from azsup.runs.status import RunStatus
from tests.report.recorded import recorded_run

SCRIPT = """
    import sys, azsup
    with azsup.phase("train"):
        azsup.log(7, loss=0.5)
    path = azsup.checkpoint_dir() / "model"
    path.write_text("weights")
    azsup.saved(path, step=7)
    sys.exit(int(sys.argv[1]))
"""
MISSING = object()
WRONG = [MISSING, None, "text", 3, 1e300, float("nan"), True, [], [1], {}, {"a": None}]
VERBS = (
    ["status"],
    ["status", "--json"],
    ["status", "r"],
    ["logs", "--journal"],
    ["metrics", "r"],
    ["metrics", "r", "--csv"],
    ["why", "r"],
    ["report", "r", "--out", "-"],
)


def places(content, path=()):
    yield path
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(min(1, len(content))):
            yield from places(content[key], (*path, key))


def spoiled(content, path, value):
    if not path:
        return None if value is MISSING else value
    content = parent = copy.deepcopy(content)
    for key in path[:-1]:
        parent = parent[key]
    if value is MISSING:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return content


def test_no_wrong_or_missing_field_ends_in_a_traceback_or_hides_another_run(azsup, capsys):
    azsup("run", "--name", "r", "--retries", 0, "--", *azsup.script(SCRIPT), 3, expect=3)
    folder, rng = azsup.folder(), random.Random(0)
    sound = recorded_run(azsup.home, "sound").folder
    folder.usage_file.write_text(sound.usage_file.read_text().split("\n")[0] + "\n")
    files.append(folder.reports_dir / "metrics.other.jsonl", {"step": 1, "time": 1.0, "loss": 1})
    stored = [path for path in sorted(folder.path.rglob("*.json*")) if "events" not in path.name]
    for _ in range(150):
        path = rng.choice([*stored, *[folder.spec_file, folder.state_file] * 4])
        before = path.read_text()
        records = [json.loads(line) for line in before.split("\n") if line]
        at = rng.randrange(len(records))
        place, value = rng.choice(list(places(records[at]))), rng.choice(WRONG)
        records[at] = spoiled(records[at], place, value)
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        for words in (VERBS[0], *rng.sample(VERBS[1:], 2)):
            try:
                with contextlib.suppress(UserError, SystemExit):
                    dispatch(words)
            except Exception as error:
                raise AssertionError(f"{words} with {path.name} {place} = {value!r}") from error
            assert "sound" in capsys.readouterr().out or words != ["status"]
        path.write_text(before)


def test_a_wrong_type_in_a_spec_is_named_and_a_journal_line_needs_no_time(azsup):
    folder = recorded_run(azsup.home, "r").folder
    recorded_run(azsup.home, "sound")
    files.append(folder.journal_file, {"event": "note", "text": "undated"})
    assert "–  undated" in azsup("logs", "r", "--journal").stdout
    files.replace(folder.spec_file, files.read(folder.spec_file) | {"created": "today"})
    done = azsup("status", expect=None)
    assert "sound" in done.stdout and "created: expected a time" in done.stderr


@pytest.mark.parametrize(("code", "state"), [(0, "finished"), (3, "failed")])
def test_an_emptied_state_file_leaves_an_ended_run_as_it_ended(azsup, code, state):
    azsup("run", "--name", "r", "--retries", 0, "--", *azsup.script(SCRIPT), code, expect=code)
    folder, before = azsup.folder(), azsup.status()
    folder.state_file.write_text("")
    assert azsup.status() == before and before["state"] == state

    (folder.path / "state.backup.json").unlink()  # As in a folder from the first release.
    after = azsup.status()
    assert all(after[key] == before[key] for key in ("state", "cause", "exit_code", "attempt"))
    assert after["elapsed_s"] == pytest.approx(before["elapsed_s"], abs=2)


def test_a_copy_of_an_earlier_end_is_not_taken_for_the_latest(azsup):
    azsup("run", "--name", "r", "--retries", 0, "--", *azsup.script(SCRIPT), 3, expect=3)
    folder = azsup.folder()
    shutil.copy(folder.state_file, azsup.cwd / "earlier")
    azsup("resume", "r")
    azsup("wait", "r", expect=3)
    shutil.copy(azsup.cwd / "earlier", folder.path / "state.backup.json")
    folder.state_file.write_text("{}")
    assert RunStatus.stored(folder).snapshot.attempt.number == 2


def test_a_repeated_journal_entry_is_thinned_and_counted_and_others_still_pass():
    throttle = Throttle()
    day = [throttle.admit("warning", f"loss is NaN at step {at}", at) for at in range(86400)]
    kept = list(filter(None, day))
    assert kept[0] == "loss is NaN at step 0" and 300 < len(kept) < 350
    assert "once in 10 minutes" in kept[199] and "after 599 like it" in kept[-1]
    assert throttle.admit("warning", "the disk is full", 86400) == "the disk is full"
    assert all(throttle.admit("state", "paused", 86400) == "paused" for _ in range(300))

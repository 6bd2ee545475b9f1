import json

import pytest

from azsup.insight.why import explain
from azsup.runs import files
from azsup.runs.snapshot import State
from tests.insight.recorded import BEGAN, GIB, card, kinds, record, sample, why


def mixed(play_s):
    """Self-play uses 8 cores and training 1."""
    return sample(100 + 350 * play_s, phases={"self-play": play_s, "train": 2 - play_s})


def test_warm_up_is_apart_from_the_shares_and_the_verdict(tmp_path):
    samples = [sample(100, phases={"warm-up": 2})] * 20 + [sample(phases={"train": 2})] * 5
    explanation = why(tmp_path, samples)
    rows = [(p.name, p.seconds, p.share, round(p.cpu_percent)) for p in explanation.phases]
    assert rows == [("train", 10, 1, 800), ("warm-up", 40, None, 100)]
    assert explanation.verdict == "fine"


def test_phases_that_share_samples_each_get_their_own_use_and_verdict(tmp_path):
    explanation = why(tmp_path, [mixed(s) for s in (1.7, 0.6, 1.5, 0.9, 1.8, 0.5)] * 3)
    use = {phase.name: phase.cpu_percent for phase in explanation.phases}
    assert use == pytest.approx({"self-play": 800, "train": 100}, abs=1)
    found = [(each.phase, each.kind) for each in explanation.findings]
    assert found == [("self-play", "waiting_for_data"), ("train", "one_busy_core")]


def test_the_use_of_phases_too_brief_to_tell_apart_is_unknown(tmp_path):
    explanation = why(tmp_path, [sample(phases={"data": 1.2, "step": 0.8})] * 30)
    assert [(p.share, p.cpu_percent) for p in explanation.phases] == [
        (pytest.approx(0.6), None),
        (pytest.approx(0.4), None),
    ]
    assert kinds(explanation) == ["waiting_for_data"]


def test_gpu_use_is_by_phase(tmp_path):
    train = sample(100, gpu=card(), phases={"train": 2})
    arena = sample(100, gpu=card(util_percent=10), phases={"arena": 2})
    phases = why(tmp_path, [train, train, arena] * 4).phases
    assert [(p.name, p.gpu_percent) for p in phases] == [("train", 98), ("arena", 10)]


def test_a_plain_command_warms_up_until_its_first_metric(tmp_path):
    status = record(tmp_path / "r", [sample(100)] * 10 + [sample()] * 15)
    files.append(status.folder.reports_dir / "metrics.scraped.jsonl", {"time": BEGAN + 20})
    explanation = explain(status)
    assert [(p.name, p.seconds) for p in explanation.phases] == [("run", 30), ("start", 20)]
    assert explanation.verdict == "fine"


def test_a_young_command_that_has_reported_nothing_may_only_be_starting(tmp_path):
    assert "may only have been starting" in why(tmp_path, [sample(100)] * 10).summary
    assert "starting" not in why(tmp_path, [sample(100)] * 40).summary


def test_a_pause_is_not_taken_for_idleness(tmp_path):
    samples = [sample()] * 6 + [sample(0, state="paused")] * 50 + [sample(0)] + [sample()] * 2
    assert why(tmp_path, samples).verdict == "fine"


def test_after_a_change_of_settings_only_what_follows_is_judged(tmp_path):
    status = record(tmp_path / "r", [sample(100)] * 200 + [sample()] * 4)
    assert kinds(explain(status)) == ["one_busy_core"]
    status.folder.journal("setting", "threads=8 is now in force", time=BEGAN + 400)
    assert explain(status).verdict == "fine"


def test_the_command_suits_the_setting_and_the_state(tmp_path):
    def command(one, **options):
        return why(tmp_path, [one] * 9, settings={}, **options).findings[0].command

    underused = sample(100, gpu=card(util_percent=40))
    assert command(underused, logs_per_s=20) == "azsup set r0 sync_interval=20"
    assert command(sample(100)) == "azsup stop r1 && azsup resume r1 --set threads=8"
    assert command(sample(100), state=State.STOPPED) == "azsup resume r2 --set threads=8"


def test_only_the_ends_of_a_long_record_are_read(tmp_path):
    status = record(tmp_path / "r", [sample()] * 9)
    usage = status.folder.usage_file
    with usage.open("r+b") as file:
        file.truncate(200 * GIB)  # A hole, which would take minutes to read.
    files.append(usage, *(sample(100) | {"time": BEGAN + 6e5 + 2 * at} for at in range(20)))
    assert kinds(explain(status)) == ["one_busy_core"]


def test_damaged_and_older_samples_are_skipped(tmp_path):
    older = {key: value for key, value in sample(100).items() if key != "pressure"}
    status = record(tmp_path / "r", [older, sample(cores="many"), sample(processes=3)] * 5)
    with status.folder.usage_file.open("ab") as file:
        file.write(b'{"time": 1, "pressu\n\xff\xfe\n{}\n')
    explanation = explain(status)
    assert (explanation.verdict, explanation.cpus) == ("unknown", None)


def test_the_verb_prints_phases_evidence_and_the_command_as_plain_text(azsup):
    samples = [sample(100, phases={"[red]fit\x1b[2J": 2})] * 9
    record(azsup.home / "runs" / "my run", samples, State.FINISHED, settings={})
    shown = azsup("why").stdout
    assert "[red]fit" in shown and "\x1b" not in shown
    assert "it used 1.0 of 8 usable CPUs" in shown
    assert "azsup resume 'my run' --set threads=8" in shown
    content = json.loads(azsup("why", "my run", "--json").stdout)
    keys = "name verdict summary phases findings cpus step_time run_time slow_rank"
    assert content.keys() == set(keys.split())
    assert content["findings"][0]["settings"] == {"threads": 8}
    assert content["phases"][0]["gpu_percent"] is None


def test_a_run_too_brief_to_judge_says_so(azsup):
    azsup("run", "--", "true")
    assert "Cannot tell: it ran too briefly" in azsup("why").stdout

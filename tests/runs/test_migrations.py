from azsup.runs.migrations import upgraded
from azsup.runs.records import decode
from azsup.runs.snapshot import Snapshot
from azsup.runs.warnings import warnings_of

RELEASED_WARNINGS = {
    "stall": "it may have hung: no output or metrics for 1m. --stall-timeout would end it",
    "non_finite loss": "loss is NaN at step 7",
    "non_finite it is odd": "it is odd is infinite",
    "disk_full": "the disk is full: output and metrics are being dropped, and a save would fail",
    "unsaved": "it may not have saved: it was still going when its time to save ran out",
    "cancelled": "Slurm job 12 was cancelled with scancel",
}


def test_released_warnings_become_facts_that_give_the_same_words():
    attempt = {"number": 1, "token": "", "started_s": 0, "output_start": 0, "stall_warned": True}
    snapshot = decode(Snapshot, upgraded({"attempt": attempt, "warnings": RELEASED_WARNINGS}))
    assert [text for _, text in warnings_of(snapshot)] == list(RELEASED_WARNINGS.values())
    assert snapshot.non_finite["loss"].step == 7


def test_a_released_value_from_azsup_set_still_overrides_a_lowered_one():
    stored = {"warnings": {}, "applied": {"a": 64}, "lowered": {"a": 128, "b": 4}}
    assert decode(Snapshot, upgraded(stored)).lowered == {"b": 4}

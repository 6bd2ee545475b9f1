from dataclasses import replace

from azsup.runs import in_force
from azsup.runs.snapshot import Snapshot
from azsup.runs.spec import Setting, Spec
from azsup.runs.status import RunStatus
from azsup.runs.wanted import Wanted


def test_only_what_can_shrink_is_halved():
    values = {"a": 64, "b": 1, "c": "auto", "d": 8}
    assert in_force.halve(Snapshot(), values, ["a", "b", "c"]) == {"a": 32}


def test_the_latest_change_is_in_force_whoever_made_it():
    spec, snapshot = Spec("r", 0, [], settings={"games": Setting(256, "profile")}), Snapshot()
    status = RunStatus(None, spec, snapshot, Wanted())
    asking = replace(status, wanted=Wanted(settings={"games": 1024}))

    def now_and_next():
        return status.settings["games"].value, status.next_settings["games"].value

    for _ in range(2):  # The same value, set again after it was lowered, is a new request.
        assert (asking.pending, asking.next_settings["games"].value) == (["games=1024"], 1024)
        in_force.note_read(snapshot, {"games": 1024})
        assert (now_and_next(), asking.pending) == ((1024, 1024), [])
        in_force.note_adjusted(snapshot, "games", 800, "no more fit")
        assert now_and_next() == (800, 1024)
        in_force.halve(snapshot, in_force.values_of(status.settings), ["games"])
        assert (now_and_next(), status.chosen_values) == ((400, 400), {"games": 1024})

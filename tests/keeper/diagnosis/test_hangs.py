import pytest

from azsup.keeper.diagnosis.hangs import evidence, numbers, who_holds_up
from azsup.runs.stacks import Frame, ProcessStacks

TORCH = "/env/lib/python3.12/site-packages/torch"
COLLECTIVE = Frame(f"{TORCH}/distributed/distributed_c10d.py", 9, "all_reduce")
LOADER = Frame(f"{TORCH}/utils/data/dataloader.py", 9, "_next_data")


def rank(number, line, *inner, **facts):
    stack = [*inner, Frame("/srv/fit.py", line, "train")]
    return ProcessStacks(100 + number, "python fit.py", rank=number, threads=[stack], **facts)


WORKER = ProcessStacks(
    7,
    "python fit.py",
    parent=101,
    threads=[[Frame("/srv/data.py", 3, "read"), Frame(f"{TORCH}/fetch.py", 1, "fetch")]],
)


@pytest.mark.parametrize(
    ("processes", "said"),
    [
        (
            [rank(0, 5, COLLECTIVE), rank(1, 8)],
            "the other rank waits for rank 1, which is at fit.py:8 in train",
        ),
        # On a GPU a collective returns at once, and the rank waits later, in its own code.
        (
            [rank(0, 5, collectives=7), rank(1, 5, collectives=7), rank(2, 8, collectives=6)],
            "the other ranks wait for rank 2, which is at fit.py:8 in train",
        ),
        (
            [rank(0, 9, COLLECTIVE), rank(1, 5, COLLECTIVE), rank(2, 5, COLLECTIVE)],
            "the other ranks wait for rank 0, which is at fit.py:9 in train",
        ),
        (
            [rank(0, 5, COLLECTIVE), rank(1, 8, problem="has exited")],
            "the other rank waits for rank 1, which has exited, and was last at fit.py:8 in train",
        ),
        (
            [rank(0, 5, COLLECTIVE), rank(1, 4, LOADER), WORKER],
            "the other rank waits for rank 1, which is at fit.py:4 in train, "
            "waiting for a DataLoader worker at data.py:3 in read",
        ),
        (
            [rank(0, 5, COLLECTIVE), rank(1, 8), rank(2, 8)],
            "the other rank waits for ranks 1-2; rank 1 is at fit.py:8 in train",
        ),
        ([rank(0, 5, COLLECTIVE), rank(1, 5, COLLECTIVE)], "every rank is at fit.py:5 in train"),
        (
            [rank(0, 5), rank(1, 8)],
            "rank 0 is at fit.py:5 in train, and rank 1 is at fit.py:8 in train",
        ),
        ([rank(0, 5)], None),
    ],
)
def test_the_rank_that_the_others_wait_for_is_named_only_where_the_stacks_tell(processes, said):
    assert who_holds_up(processes) == said


def test_the_late_ranks_frames_are_the_first_evidence():
    lines = evidence([rank(0, 5, COLLECTIVE), rank(1, 8)])
    assert lines[:2] == ["rank 1, pid 101: python fit.py", '  File "/srv/fit.py", line 8 in train']


def test_numbers_are_listed_as_ranges():
    assert numbers([5, 0, 2, 1]) == "0-2, 5"

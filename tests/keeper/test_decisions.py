import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.keeper.deadlines import find_stall
from azsup.keeper.lifecycle import End, Restart, after_exit
from azsup.keeper.process.environment import is_recorded
from azsup.runs.snapshot import Attempt, Cause, State
from azsup.runs.spec import Policy

CRASH = Cause("signal", "killed", retryable=True)


@given(st.integers(1, 5000), st.integers(0, 5000))
def test_retries_are_bounded_and_so_is_their_delay(failures, retries):
    outcome = after_exit(CRASH, False, failures, retries)
    assert isinstance(outcome, Restart) == (failures <= retries)
    assert isinstance(outcome, End) or 1 <= outcome.delay_s <= 60


def test_a_stop_is_clean_unless_its_save_found_no_room():
    assert after_exit(CRASH, True, 1, 3) == End(State.STOPPED)
    assert after_exit(Cause("disk_full", "full"), True, 1, 3).state is State.FAILED


@pytest.mark.parametrize(
    ("signs", "longest_quiet_s", "limit_s"), [(0, 0, 600), (2, 1, 600), (9, 1, 60), (9, 300, 1500)]
)
def test_the_warning_limit_is_learned_from_the_runs_rhythm(signs, longest_quiet_s, limit_s):
    attempt = Attempt(1, "", 0, 0, signs_of_life=signs)
    assert find_stall(attempt, Policy(), longest_quiet_s, limit_s - 1, registered=False) is None
    assert not find_stall(attempt, Policy(), longest_quiet_s, limit_s + 1, registered=False).fatal


@pytest.mark.parametrize(
    ("name", "value", "recorded"),
    [
        ("CONDA_PREFIX", "/opt/conda", True),
        ("CUDA_VISIBLE_DEVICES", "1", True),
        ("CONDA_TOKEN", "abc", False),
        ("CONDA_CHANNELS", "https://me:pw@example.org/x", False),
        ("HF_TOKEN", "abc", False),
    ],
)
def test_only_variables_that_locate_software_keep_their_values(name, value, recorded):
    assert is_recorded(name, value) == recorded

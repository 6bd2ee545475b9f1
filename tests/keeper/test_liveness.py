import pytest

from azsup.keeper.liveness import find_stall
from azsup.runs.snapshot import Attempt
from azsup.runs.spec import Policy


@pytest.mark.parametrize(
    ("signs", "longest_quiet_s", "limit_s"), [(0, 0, 600), (2, 1, 600), (9, 1, 60), (9, 300, 1500)]
)
def test_the_warning_limit_is_learned_from_the_runs_rhythm(signs, longest_quiet_s, limit_s):
    attempt = Attempt(1, "", 0, 0, signs_of_life=signs)
    assert find_stall(attempt, Policy(), longest_quiet_s, limit_s - 1, registered=False) is None
    assert not find_stall(attempt, Policy(), longest_quiet_s, limit_s + 1, registered=False).fatal

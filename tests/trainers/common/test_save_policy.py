import pytest

from azsup_trainers.common.save_policy import SavePolicy


@pytest.mark.parametrize(
    "took_s, interval_s, due_after_s", [(0.05, None, 0), (2.1, None, 100), (2.1, 5, 5)]
)
def test_a_save_is_due_by_the_interval_or_else_by_its_cost(took_s, interval_s, due_after_s):
    now = [0.0]
    policy = SavePolicy(lambda: now[0])
    with policy.saving():
        now[0] += took_s
    if due_after_s:
        now[0] += due_after_s - 0.01
        assert not policy.is_due(interval_s)
    now[0] += 0.02
    assert policy.is_due(interval_s)

"""Alerts. To add one, write a `Watcher`, and list it in `watchers`."""

from azsup.keeper.diagnosis.alerts.losses import DivergingLoss, NonFiniteLoss
from azsup.keeper.diagnosis.alerts.resources import IdleGpu, RunningOut, Slowdown
from azsup.keeper.diagnosis.alerts.watcher import UsersRules, Watcher
from azsup.runs.status import RunStatus


def watchers(status: RunStatus) -> list[Watcher]:
    """New ones, for an attempt."""
    kinds = (NonFiniteLoss, DivergingLoss, IdleGpu, RunningOut, Slowdown, UsersRules)
    return [kind(status) for kind in kinds]

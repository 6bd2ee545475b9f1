"""Runs in order of a metric, the best first."""

import math
import re
from collections.abc import Sequence

from azsup.errors import UserError
from azsup.runs.status import RunStatus, is_broken

_LOWER_IS_BETTER = re.compile(r"loss|err|ppl|perplexity|cost|mse|mae|wer\b|cer\b", re.I)


def rank(
    statuses: Sequence[RunStatus], metric: str | None = None, lowest: bool | None = None
) -> tuple[str | None, bool, list[RunStatus]]:
    """(metric, whether lower is better, the runs with the best first)."""
    mains = [main[0] for status in statuses if (main := status.main_metric)]
    metric = metric or (max(mains, key=mains.count) if mains else None)
    lower = _is_minimised(metric or "", statuses) if lowest is None else lowest

    def key(status: RunStatus) -> float:
        value = status.snapshot.metrics.get(metric or "")
        return math.inf if value is None or is_broken(value) else value if lower else -value

    return metric, lower, sorted(statuses, key=key)


def _is_minimised(metric: str, statuses: Sequence[RunStatus]) -> bool:
    trainers = {status.spec.trainer for status in statuses if status.spec.trainer}
    named_so = _LOWER_IS_BETTER.search(metric) is not None
    return named_so or any(metric in _minimised_by(trainer) for trainer in trainers)


def _minimised_by(trainer: str) -> tuple[str, ...]:
    from azsup.settings.registry import load_trainer

    try:
        return load_trainer(trainer).lower_is_better
    except UserError:  # Its runs outlive its installation.
        return ()

"""Finding runs by tag, age, project and rules."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from azsup.errors import did_you_mean
from azsup.runs.rules import Plateau, Rule
from azsup.runs.status import RunStatus

BEST = "best"
"""In a rule, the best value of a run's main metric."""


@dataclass(frozen=True)
class Filter:
    """A run must meet every part."""

    tags: Sequence[str] = ()
    since_s: float | None = None
    project: str | None = None  # From `labels.project_of`.
    rules: Sequence[Rule] = ()

    def __bool__(self) -> bool:
        return bool(self.tags or self.since_s is not None or self.project or self.rules)

    def admits(self, status: RunStatus) -> bool:
        return (
            (self.since_s is None or status.spec.created >= time.time() - self.since_s)
            and (self.project is None or status.project == self.project)
            and all(tag in status.labels.tags for tag in self.tags)
            and all(meets(status, rule) for rule in self.rules)
        )

    def unknown_names(self, statuses: Iterable[RunStatus]) -> list[str]:
        """A message for each rule that names nothing, to explain an empty answer."""
        names = {BEST, *(name for s in statuses for name in (*s.params, *s.snapshot.metrics))}
        return [
            f'no run has a parameter or a metric "{rule.name}".{did_you_mean(rule.name, names)}'
            for rule in self.rules
            if _match(rule.name, names) is None
        ]


def meets(status: RunStatus, rule: Rule) -> bool:
    """A name is a parameter's if the run has one so named, and else a metric's latest value."""
    if isinstance(rule, Plateau):
        return rule.holds(status.best_of(status.goal_for(rule.name)))
    params, metrics = status.params, status.snapshot.metrics
    if rule.name in params:
        return rule.holds(params[rule.name])
    if rule.name in metrics:
        return rule.holds(metrics[rule.name])
    if rule.name == BEST:
        return rule.holds(status.best and status.best.value)
    return (name := _match(rule.name, params)) is not None and rule.holds(params[name])


def _match(wanted: str, names: Iterable[str]) -> str | None:
    """`batch-size` finds `batch_size`, and `lr` finds `optim.lr`."""
    plain = wanted.lstrip("-").replace("-", "_")
    return next((n for n in names if n in (wanted, plain) or n.endswith(f".{plain}")), None)

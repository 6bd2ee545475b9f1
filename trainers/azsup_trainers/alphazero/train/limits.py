"""When a run ends: after `iterations` or `time_budget`, whichever comes first."""

from typing import Any

from azsup.trainer import Job
from azsup_trainers.alphazero.settings import ITERATIONS_WITHOUT_A_BUDGET, AlphaZeroSettings

_KEYS = ("iterations", "time_budget")


class Limits:
    def __init__(self, job: Job[AlphaZeroSettings]) -> None:
        self._job = job
        self.waived: dict[str, Any] = {}
        """A limit that a finished run was resumed beyond, for as long as it keeps this value."""

    def _value(self, key: str) -> Any:
        value = getattr(self._job.settings, key)
        return None if value == self.waived.get(key) else value

    @property
    def iterations(self) -> int | None:
        if self._value("time_budget") is None:
            return int(self._job.settings.iterations or ITERATIONS_WITHOUT_A_BUDGET)
        count: int | None = self._value("iterations")
        return count

    def time_used(self) -> float:
        return self._job.budget_used() if self._value("time_budget") else 0.0

    def progress(self, iterations_done: float) -> float:
        """1 or more at the end."""
        return max(self.time_used(), iterations_done / self.iterations if self.iterations else 0.0)

    def start(self, iterations_done: int, earlier: dict[str, Any] | None) -> None:
        """Raising one limit of a finished run extends it, even if the other is what ended it."""
        settings = self._job.settings
        if earlier is not None:
            spent = {
                "iterations": iterations_done >= (settings.iterations or float("inf")),
                "time_budget": self._job.budget_used() >= 1,
            }
            for key, other in (_KEYS, _KEYS[::-1]):
                value, other_value = getattr(settings, key), getattr(settings, other)
                raised = other_value not in (None, earlier.get(other)) and not spent[other]
                if spent[key] and value == earlier.get(key) and raised:
                    self.waived[key] = value
        for key in _KEYS:
            if getattr(settings, key) is not None and self._value(key) is None:
                self._job.adjusted(key, None, "it is used up, and the run was extended beyond it")
        if settings.iterations is None and self.iterations:
            self._job.note(f"{self.iterations} iterations; set iterations or time_budget for more")

    def report(self, iterations_done: float) -> None:
        if self.iterations:
            self._job.progress(iterations_done, self.iterations, "iterations")
        elif budget_s := self._job.settings.time_budget:
            self._job.progress(min(self._job.elapsed_s(), budget_s), budget_s, "s")

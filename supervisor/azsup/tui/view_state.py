"""Everything that a frame is drawn from: what was read, and what the user has chosen."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from azsup.runs.snapshot import State
from azsup.runs.status import RunStatus
from azsup.series.history import History
from azsup.series.series import Axis
from azsup.tui.sources.detail import Detail
from azsup.tui.sources.machine import Reading, is_local

SMOOTHINGS = (0.0, 0.6, 0.9, 0.99)
_DETAILS_KEPT = 3
_MOST_COMPARED_UNASKED = 6


def _known_first(value: float | None) -> float:
    return math.inf if value is None or value != value else value


def _metric_order(status: RunStatus) -> tuple[bool, str, float]:
    name, value = status.main_metric or ("", None)
    return not name, name, _known_first(value)


ORDERS: dict[str, Callable[[RunStatus], Any]] = {
    "newest": lambda status: (status.state.ended, -status.spec.created),  # Live ones first.
    "name": lambda status: status.name.lower(),
    "trainer": lambda status: (status.spec.trainer or "~", -status.spec.created),
    "state": lambda status: (list(State).index(status.state), -status.spec.created),
    "progress": lambda status: _known_first(status.fraction),
    "eta": lambda status: _known_first(status.eta_s),
    "metric": _metric_order,
    "gpu": lambda status: _known_first(status.snapshot.usage.gpu_util_percent),
}


@dataclass
class ViewState:
    # The feed replaces these whole.
    runs: dict[str, RunStatus] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    machine: Reading = field(default_factory=Reading)
    machine_history: History = field(default_factory=lambda: History(list))
    read_at: float | None = None

    name: str = "Overview"  # Of the view on show.
    selected: str | None = None
    awaited: str | None = None  # To be selected once it is listed.
    marked: set[str] = field(default_factory=set)
    run_filter: str = ""
    order: str = "newest"
    reverse: bool = False
    axis: Axis = "step"
    smoothing: float = 0.0
    log_scale: bool = False
    colour: bool = True
    asking: dict[str, str] = field(default_factory=dict)  # Requests not yet in a run's folder.

    # `settle` derives these.
    now: float = field(default_factory=time.time)
    listed: list[RunStatus] = field(default_factory=list)
    status: RunStatus | None = None
    detail: Detail | None = None
    compared_histories: dict[tuple[str, float, str], History] = field(default_factory=dict)
    _details: dict[tuple[str, float], Detail] = field(default_factory=dict)

    def settle(self) -> None:
        """Bring the selection into line with the runs that there are now."""
        self.now, runs = time.time(), self.runs
        words = self.run_filter.lower().split()
        shown = [s for s in runs.values() if _matches(s, words)] if words else runs.values()
        self.listed = sorted(shown, key=ORDERS[self.order], reverse=self.reverse)
        if self.awaited in runs:
            self.selected, self.awaited = self.awaited, None
        if self.selected not in runs or (words and not _matches(runs[self.selected], words)):
            self.selected = self.listed[0].name if self.listed else None
        status = runs.get(self.selected or "")
        self.status, self.detail = status, self._detail_of(status) if status else None

    def _detail_of(self, status: RunStatus) -> Detail:
        key = (status.name, status.spec.created)  # A name can be used again.
        detail = self._details.pop(key) if key in self._details else Detail(status)
        self._details[key] = detail
        if len(self._details) > _DETAILS_KEPT:
            del self._details[next(iter(self._details))]
        return detail

    def move_selection(self, by: int) -> None:
        if names := [status.name for status in self.listed]:
            at = names.index(self.selected) if self.selected in names else 0
            self.selected = names[max(0, min(len(names) - 1, at + by))]

    def compared(self) -> Sequence[RunStatus]:
        """The marked runs; or else the group of the one on show, or the newest of its kind."""
        runs = sorted(self.runs.values(), key=lambda status: (status.spec.created, status.name))
        if (marked := [run for run in runs if run.name in self.marked]) or not self.status:
            return marked
        if group := self.status.spec.group:
            return [run for run in runs if run.spec.group == group]
        trainer, name = self.status.spec.trainer, self.status.name
        kin = [run for run in runs if run.spec.trainer == trainer and run.name != name]
        shown = {name, *(run.name for run in kin[1 - _MOST_COMPARED_UNASKED :])}
        return [run for run in runs if run.name in shown]

    def hardware(self) -> tuple[Reading, History, bool]:
        """The machine to show, its history, and whether the reading is the run's own record."""
        status, detail = self.status, self.detail
        if not status or not detail:
            return self.machine, self.machine_history, False
        record = detail.reading
        if not is_local(status) or (record and record.gpus and not self.machine.gpus):
            if is_local(status) and self.machine.gpu_problem:
                return self.machine, detail.usage, False
            return record or Reading(), detail.usage, True
        return self.machine, detail.usage if record else self.machine_history, False


def _matches(status: RunStatus, words: Sequence[str]) -> bool:
    spec = status.spec
    facts = f"{status.name} {spec.trainer or 'command'} {status.state} {status.spec.group or ''}"
    return all(word in facts.lower() for word in words)

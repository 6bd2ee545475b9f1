"""The top line, which names the views, and the bottom one, which names the keys."""

from collections import Counter

from azsup.runs.snapshot import State
from azsup.tui.cells import Line, ends, fit, gap, hint, joined, span, width_of
from azsup.tui.keys import KEYS, VIEWS
from azsup.tui.panes.base import Pane
from azsup.tui.panes.states import MARKS
from azsup.tui.refusals import is_paused, refusal
from azsup.units import format_duration

_STALE_AFTER_S = 5.0
_ALL_TABS_WIDTH = sum(len(name) + 4 for name in VIEWS) - 1


class Header(Pane):
    def draw(self, width: int, height: int, focused: bool = False) -> list[Line]:
        tabs, alarm = self._tabs(width, named=True), self._alarm()
        if width_of(tabs) > width or (alarm and width_of(tabs) + width_of(alarm) >= width):
            tabs = self._tabs(width, named=False)
        if width - width_of(tabs) >= 20 + width_of(alarm):
            tabs = [span(" azsup ", "accent bold"), gap(1), *tabs]
        room = max(0, width - width_of(tabs) - 2)
        note = alarm or joined(self._counts(), within=room)
        if width_of(note) > room:
            note = fit(alarm, room) if alarm else []
        return [ends(tabs, [*note, gap(1)] if note else [], width)]

    def _tabs(self, width: int, named: bool) -> Line:
        line: Line = []
        for number, name in enumerate(VIEWS, 1):
            click = ("view", name)
            if name == self.view.name:
                after = " " if number < len(VIEWS) or width > _ALL_TABS_WIDTH else ""
                line += [span(f" {number} {name}{after}", "accent chip", click)]
            else:
                after = " " if number < len(VIEWS) else ""
                line += [span(f" {number}", "accent", click)]
                line += [span(f" {name}{after}" if named else after, "muted", click)]
        return line

    def _alarm(self) -> Line:
        view = self.view
        if faults := list(view.faults.values()):
            return [span(f"! {faults[0]}", "bad")]
        if view.read_at and (age_s := view.now - view.read_at) > _STALE_AFTER_S:
            return [span(f"! not updated for {format_duration(round(age_s))}", "warn")]
        return []

    def _counts(self) -> list[Line]:
        counts = Counter(status.state for status in self.view.runs.values())
        order = sorted(counts, key=lambda state: (state is not State.RUNNING, state.ended, state))
        return [
            [span(MARKS[state][0], MARKS[state][1]), span(f" {counts[state]} {state}", "muted")]
            for state in order
        ]


class Footer(Pane):
    def draw(self, width: int, height: int, focused: bool = False) -> list[Line]:
        status, targets = self.view.status, self.view.targets
        cycle = status.spec.display.cycle if status else None
        labels = {
            "pause": "resume" if is_paused(targets) else "pause",
            "cycle": (cycle or "").split("_")[0][:8],
            "stop": "stop all" if self.view.selected_sweep else "stop",
        }
        steering = [
            hint(key.shown, label, (key.action, None), not refusal(key.action, targets))
            for key in KEYS["Steer the run"]
            if (label := labels.get(key.action, key.action))
        ]
        always = [hint("?", "help", ("help", None)), hint("q", "quit", ("quit", None))]
        extra = [hint("[ ]", "run", ("next_run", None)), hint("^p", "commands", ("commands", None))]
        for left, right, between in (
            (steering, extra + always, "  "),
            (steering, always, "  "),
            (steering, always, " "),
        ):
            first, last = joined(left, between), joined(right, between)
            if (spare := width - width_of(first) - width_of(last)) >= len(between):
                margin = [gap(1 if spare >= 4 else 0)]
                return [ends(margin + first, last + margin, width)]
        room = width - width_of(last) - 1
        return [ends(joined(steering, " ", room) if room >= 8 else [], last, width)]

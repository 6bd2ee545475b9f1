"""Metric records and progress from a stream of output."""

import time
from typing import Any

from azsup.keeper.ingest.text.lines import Bar, Found, LineScanner
from azsup.runs.text import Lines, inert

_MOST_NAMES = 200
_BAR_SILENCE_S = 600.0


class OutputScraper:
    def __init__(self, step: int = 0) -> None:
        self._lines, self._scanner = Lines(every_drawing=True), LineScanner()
        self._names: set[str] = set()
        self._last_drawn: dict[str, float] = {}
        self._peeked = ""
        self._step = step
        self.has_steps = False
        self._step_base = 0
        self._epoch: float | None = None
        self._bar_done: dict[tuple[str, float], float] = {}
        self._bar_seen_at = 0.0
        self.bar: Bar | None = None
        self.settings: dict[str, Any] = {}

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        lines = self._lines.feed(data)
        if lines and lines[0] == self._peeked:
            lines.pop(0)
        if lines:
            self._peeked = ""
        # A bar's newest drawing has no line end until the next one, which may be minutes away.
        rest = self._lines.unfinished
        if rest != self._peeked and "%|" in rest and rest.rstrip().endswith("]"):
            lines.append(rest)
            self._peeked = rest
        found = (self._scanner.scan(inert(line)) for line in lines if line)
        return [record for each in found if (record := self._record(each))]

    def _record(self, found: Found) -> dict[str, Any] | None:
        drawn = found.bar is not None and found.bar.elapsed_s is not None
        advanced = self._follow(found.bar) if found.bar else 0
        if found.overall:
            self.bar, self._bar_seen_at = found.overall, time.monotonic()
        self._names.update(list(found.metrics)[: max(0, _MOST_NAMES - len(self._names))])
        metrics = {name: value for name, value in found.metrics.items() if name in self._names}
        if not metrics or (drawn and not advanced and metrics == self._last_drawn):
            return None
        if found.bar is None and self.bar and self.bar.done >= self.bar.total:
            self.bar = None  # Training goes on, so that bar was for something else.
        if found.step is not None:
            self._step, self.has_steps = self._overall_step(found, found.step), True
        elif not self.has_steps:
            # With no step printed, a bar counts its items and anything else counts its lines.
            self._step += advanced if drawn else 1
            if not drawn and (bar := self.bar) and bar.done < bar.total:
                self._step = max(self._step, int(bar.done))  # Printed beside a running bar.
        if drawn:
            self._last_drawn = metrics
        return {"step": self._step, "time": round(time.time(), 3), **metrics}

    def _overall_step(self, found: Found, step: int) -> int:
        """A step that starts again with each epoch is counted on."""
        epoch = found.metrics.get("epoch")
        if epoch is not None and self._epoch is not None and epoch > self._epoch:
            self._step_base = (
                self._step if self._step_base + step <= self._step else self._step_base
            )
        self._epoch = self._epoch if epoch is None else epoch
        return self._step_base + step

    def _follow(self, bar: Bar) -> int:
        """Keep the bar that speaks for the most time. Returns how far this one has moved."""
        key = (bar.label, bar.total)
        before = self._bar_done.pop(key, 0)
        self._bar_done = dict(list(self._bar_done.items())[-8:]) | {key: bar.done}
        shown, now = self.bar, time.monotonic()
        if bar.total > 0 and (
            shown is None
            or shown.total == bar.total
            or shown.done >= shown.total
            or now - self._bar_seen_at > _BAR_SILENCE_S
            or (shown.left_s is not None and _span_s(bar) > _span_s(shown))
        ):
            self.bar, self._bar_seen_at = bar, now
        return int(bar.done - before if bar.done >= before else bar.done)


def _span_s(bar: Bar) -> float:
    return (bar.elapsed_s or 0) + (bar.left_s or 0)

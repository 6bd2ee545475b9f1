"""Phases, pauses and attempts along the run's time: as one strip, or a row for each."""

from itertools import groupby

from azsup.keeper.telemetry.usage import seconds_by_phase
from azsup.report.scales import Scale, place_scale
from azsup.series.timeline import Slot
from azsup.tui.braille import tick_labels
from azsup.tui.cells import Line, blocks, fit, gap, span
from azsup.tui.palette import series_style
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title
from azsup.tui.panes.gauges import levels
from azsup.tui.view_state import ViewState
from azsup.units import format_duration

Chart = tuple[str, list[float | None], str]  # Its name, its levels and its style.

_PATTERNS = "█▒▓░▄▀▌▚"  # For phases, without colour.
_PAUSED, _BETWEEN, _NO_PHASE = ("‖", "warn"), ("·", "muted"), ("▬", "off")


class Strip:
    """Its scale grows in steps, so that the past stays where it was drawn."""

    def __init__(self, view: ViewState) -> None:
        self._view = view
        self._key: object = None
        self._slots: tuple[list[Slot], Scale] | None = None

    def slots(self, width: int) -> tuple[list[Slot], Scale]:
        status, detail = self._view.status, self._view.detail
        assert status and detail
        now, ended = detail.read_until, status.state.ended
        length_s = detail.timeline.length_s(status, now)
        scale = place_scale([0.0, length_s], max(2, width // 10), True, growing=not ended)
        # In a long run a cell is minutes wide, and nothing need be done until the next begins.
        progress = now if ended else round(2 * length_s / scale.high * width)
        key = (detail, detail.is_read, status.state, progress, scale, width)
        if self._slots is None or self._key != key:
            slots = detail.timeline.slots(status, now, scale.high / width)[:width]
            self._key, self._slots = key, (slots, scale)
        return self._slots

    def line(self, width: int) -> Line:
        marks = phase_marks(self._view)
        cells, attempt = [], None
        # Phases that take turns faster than a cell is wide get cells in their shares.
        owed: dict[str, float] = {}
        for slot in self.slots(width)[0]:
            if slot.attempt is None:
                cells.append(_BETWEEN)
            elif attempt not in (None, slot.attempt):
                cells.append(("↻", "warn bold"))
            elif slot.phases:
                owed = {name: owed.get(name, 0.0) + share for name, share in slot.phases.items()}
                name = max(owed, key=owed.__getitem__)
                owed[name] -= 1
                cells.append(marks.get(name, _NO_PHASE))
            else:
                cells.append(_PAUSED if slot.paused else _NO_PHASE)
            attempt = slot.attempt or attempt
        return [span(glyph * len(list(same)), style) for (glyph, style), same in groupby(cells)]


def _seconds(view: ViewState) -> dict[str, float]:
    status = view.status
    return seconds_by_phase(status.snapshot, status.elapsed_s) if status else {}


def phase_marks(view: ViewState) -> dict[str, tuple[str, str]]:
    return {
        name: ("▆" if view.colour else _PATTERNS[at % len(_PATTERNS)], series_style(at))
        for at, name in enumerate(_seconds(view))
    }


def legend(view: ViewState) -> list[Line]:
    seconds, marks = _seconds(view), phase_marks(view)
    total_s = sum(seconds.values()) or 1.0
    return [
        [span(*marks[name]), span(f" {name} {seconds[name] / total_s:.0%}", "muted")]
        for name in sorted(seconds, key=lambda name: -seconds[name])
    ]


class TimelinePane(ScrollingPane):
    def __init__(self, view: ViewState) -> None:
        super().__init__(view)
        self._strip = Strip(view)

    def full_content(self, width: int, height: int) -> Content:
        seconds, status = _seconds(self.view), self.view.status
        margin = min(max(10, *map(len, ["", *seconds])), 20, width // 4) + 2
        slots, scale = self._strip.slots(length := max(1, width - margin - 13))
        if not slots or not status:
            return Content(title("Timeline"), quiet("No attempt has started yet.", width))

        def row(name: str, cells: Line, figures: str = "") -> Line:
            return [*fit([span(name)], margin - 2), gap(2), *fit(cells, length), span(figures)]

        total_s = sum(seconds.values()) or 1.0
        charts = [
            (name, [slot.phases.get(name) or None for slot in slots], series_style(at))
            for at, name in enumerate(seconds)
        ]
        figures = [f"{format_duration(s):>8}{s / total_s:5.0%}" for s in seconds.values()]
        charts += self._use(scale, length)
        figures += [""] * (len(charts) - len(figures))
        tall = max(1, (height - 2) // max(1, len(charts)))
        ran = f"{format_duration(round(status.elapsed_s)):>8}"
        lines = [row("attempts", _attempts(slots), ran)]
        for (name, shares, style), figure in zip(charts, figures, strict=True):
            # Never quite full, so that one row stands apart from the next.
            *upper, floor = blocks([s and s * (1 - 0.25 / tall) for s in shares], tall)
            lines += [row("", [span(each, style)]) for each in upper]
            lines.append(row(name, [span(floor, style)], figure))
        lines.append(row("", [span(tick_labels(scale, length), "muted")]))
        key = [
            [span(_PAUSED[0], "warn"), span(" paused", "muted")],
            [span("· no attempt", "muted")],
        ]
        return Content(title("Timeline"), lines, hints=key)

    def _use(self, scale: Scale, width: int) -> list[Chart]:
        """The run's CPU use and its first GPU's load, to be read against the phases."""
        detail = self.view.detail
        assert detail
        reading, usage, began = detail.reading, detail.usage, detail.timeline.began
        if not reading or usage.began is None or began is None:
            return []
        wanted = [("CPU use", "cpu", 100.0 * max(1, len(reading.cores_percent)))]
        wanted += [(f"GPU {gpu} load", f"gpu{gpu}.util", 100.0) for gpu in reading.run_gpus[:1]]
        left = began - usage.began
        return [
            (label, levels(curve, top, left, left + scale.high, width), "off")
            for label, name, top in wanted
            if (curve := usage.curve(name)) and curve.means
        ]


def _attempts(slots: list[Slot]) -> Line:
    line: Line = []
    numbered = None
    for (attempt, paused), same in groupby(slots, lambda slot: (slot.attempt, slot.paused)):
        count = len(list(same))
        if attempt is None or paused:
            glyph, style = _PAUSED if paused else _BETWEEN
            line.append(span(glyph * count, style))
        else:
            label, numbered = "" if attempt == numbered else str(attempt), attempt
            line.append(span(label.ljust(count, "━")[:count], "good"))
    return line

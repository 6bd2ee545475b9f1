"""The table of runs."""

from azsup.runs.status import RunStatus
from azsup.tui.cells import (
    Line,
    bar,
    ends,
    fit,
    gap,
    hint,
    restyled,
    span,
    table_row,
    width_of,
    wrapped,
)
from azsup.tui.panes.base import Content, Pane, quiet, title, window
from azsup.tui.panes.states import MARKS, number, pending, state_line
from azsup.tui.view_state import ORDERS
from azsup.units import UNKNOWN, format_bytes, format_duration, format_percent, format_progress

# Each column's least and greatest width, and the order in which they give way.
_WIDTHS = {
    "name": (8, 48),
    "trainer": (7, 11),
    "state": (11, 11),
    "progress": (4, 56),
    "time": (6, 6),
    "eta": (6, 6),
    "metric": (12, 26),
    "gpu": (4, 13),
    "size": (8, 8),
}
_DROPPED = (("size", 130), ("time", 100), ("gpu", 66), ("trainer", 60), ("eta", 50), ("metric", 42))
_RIGHT = ("time", "eta", "gpu", "size")


class RunsPane(Pane):
    scrolls = True
    _top = 0

    def scroll(self, by: int) -> None:
        self.view.move_selection(by)

    def choose(self, what: object) -> None:
        self.view.selected = str(what)

    def wants(self, headed: bool) -> int:
        return max(1, len(self.view.listed) + len(self.view.problems)) + 2 + headed

    def content(self, width: int, height: int) -> Content:
        view, runs = self.view, self.view.listed
        widths = self._widths(width - 3)
        # Short of room, the top border holds the headings.
        headed = height > max(len(runs), 1) or height >= 5
        room = height - headed
        cursor = next((at for at, run in enumerate(runs) if run.name == view.selected), 0)
        self._top = top = window(self._top, cursor, len(runs) + len(view.problems), room)
        lines = [self._row(run, widths, width) for run in runs[top : top + room]]
        if view.run_filter and not runs:
            lines += quiet(f'No run matches "{view.run_filter}". Esc clears the filter.', width)
        for problem in view.problems[: room - len(lines)]:
            lines += wrapped(f"! {problem}", width, "warn")
        headings = self._headings(widths)
        heading = [*title("Runs"), span(f" {self._count()}", "muted")]
        shown = (top, len(runs)) if len(runs) > room else None
        if headed:
            return Content(heading, [headings, *lines], [], self._hints(), shown)
        return Content(headings, lines, [], [[span(self._count(), "muted")], *self._hints()], shown)

    def _count(self) -> str:
        view = self.view
        count = len(view.runs)
        text = f'{len(view.listed)} of {count} match "{view.run_filter}"'
        text = text if view.run_filter else f"{count} in all"
        return text + (f", {len(view.problems)} unreadable" if view.problems else "")

    def _hints(self) -> list[Line]:
        return [
            hint("↑↓", "select"),
            hint("/", "filter", ("find", None)),
            hint("o", f"sort: {self.view.order}", ("next_order", None)),
            hint("space", "mark to compare", ("mark", None)),
        ]

    def _widths(self, width: int) -> dict[str, int]:
        dropped = {column for column, below in _DROPPED if width < below}
        widths = {column: least for column, (least, _) in _WIDTHS.items() if column not in dropped}
        runs = self.view.runs.values()
        name = max((len(run.name) if run.name.isascii() else 24 for run in runs), default=0)
        trainer = max((len(run.spec.trainer or "command") for run in runs), default=0)
        on_gpu = any(run.snapshot.usage.gpus for run in runs)
        needs = [("name", min(name, 20)), ("trainer", trainer), ("metric", 18), ("progress", 11)]
        needs += [("gpu", 13 if on_gpu and width >= 100 else 4), ("name", name), ("metric", 26)]
        for column, need in (*needs, ("progress", 56)):
            if column in widths:
                spare = width - sum(widths.values()) - 2 * (len(widths) - 1)
                widths[column] += max(0, min(spare, min(need, _WIDTHS[column][1]) - widths[column]))
        widths["metric" if "metric" in widths else "name"] += max(
            0, width - sum(widths.values()) - 2 * (len(widths) - 1)
        )
        return widths

    def _headings(self, widths: dict[str, int]) -> Line:
        view, cells = self.view, []
        for column, width in widths.items():
            text = "DONE" if column == "progress" and width < 9 else column.upper()
            text += ("▼" if view.reverse else "▲") if column == view.order else ""
            cells.append(
                [span(text[-width:], "muted", ("order", column) if column in ORDERS else None)]
            )
        return [gap(3), *self._aligned(cells, widths)]

    def _aligned(self, cells: list[Line], widths: dict[str, int]) -> Line:
        right = {at for at, column in enumerate(widths) if column in _RIGHT}
        return table_row(cells, list(widths.values()), right)

    def _row(self, run: RunStatus, widths: dict[str, int], width: int) -> Line:
        view = self.view
        selected, state = run.name == view.selected, state_line(run)
        cells = {
            "name": [span(run.name, "bold" if selected else "")],
            "trainer": [span(run.spec.trainer or "command", "muted")],
            "state": [*state, span("…", "warn")] if pending(view, run) else state,
            "progress": _progress(run, widths["progress"]),
            "time": [span(format_duration(round(run.elapsed_s)), "muted")],
            "eta": [span(format_duration(run.eta_s and round(run.eta_s)))],
            "metric": _metric(run, widths.get("metric", 0)),
            "gpu": _gpu(run, widths.get("gpu", 0)),
            "size": [span(format_bytes(run.snapshot.size_bytes), "muted")],
        }
        signs = f"{'▸' if selected else ' '}{'◆' if run.name in view.marked else ' '} "
        line = [span(signs, "accent"), *self._aligned([cells[c] for c in widths], widths)]
        return restyled(fit(line, width), "selected" if selected else "", ("choose", run.name))


def _progress(run: RunStatus, width: int) -> Line:
    fraction = run.fraction
    figure = [span(f"{format_progress(fraction):>4}")]
    if width < 9:
        return figure
    if fraction is None:
        return [gap(width - 4), *figure]
    return [*bar(fraction, width - 5, MARKS[run.state][1]), gap(1), *figure]


def _metric(run: RunStatus, width: int) -> Line:
    if (main := run.main_metric) is None:
        return [span(UNKNOWN, "muted")]
    name, value = [span(main[0], "muted")], [number(main[1])]
    return ends(name, value, min(width, width_of(name) + 1 + width_of(value)))


def _gpu(run: RunStatus, width: int) -> Line:
    usage = run.snapshot.usage
    if not usage.gpus:
        return [span(UNKNOWN, "muted")]
    load = format_percent(usage.gpu_util_percent)
    memory = [span(f" {format_bytes(usage.gpu_bytes):>8}", "muted")] if width >= 13 else []
    return [span(load), *memory]

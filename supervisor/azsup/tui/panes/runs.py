"""The table of runs."""

from azsup.experiments.parameters import columns as parameter_columns
from azsup.tui.cells import Line, cut, fit, gap, hint, restyled, span, table_row, width_of, wrapped
from azsup.tui.panes.base import Content, Pane, quiet, title, window
from azsup.tui.panes.run_columns import Column, fitting, run_columns
from azsup.tui.run_filter import parse_filter
from azsup.tui.run_list import PARAMETER, Row

_MOST_PARAMETERS = 10
_SURVEYED_RUNS = 200  # For the parameters that differ.
_SIGN_CELLS = 3


class RunsPane(Pane):
    scrolls = True
    _top = 0
    _needs: tuple[object, dict[str, int]] = (None, {})
    _parameters: tuple[object, list[str]] = (None, [])

    def scroll(self, by: int) -> None:
        self.view.move_selection(by)

    def choose(self, what: object) -> None:
        self.view.select(next((row for row in self.view.rows if row.name == what), None))

    def wants(self, headed: bool) -> int:
        return max(1, len(self.view.rows) + len(self.view.problems)) + 2 + headed

    def content(self, width: int, height: int) -> Content:
        view, rows = self.view, self.view.rows
        # Short of room, the top border holds the headings.
        headed = height > max(len(rows), 1) or height >= 5
        room = height - headed
        cursor = rows.index(view.row) if view.row in rows else 0
        self._top = top = window(self._top, cursor, len(rows) + len(view.problems), room)
        headings, *lines = self._table(rows[top : top + room], width)
        if view.run_filter and not rows:
            unknown = parse_filter(view.run_filter).parts.unknown_names(view.runs.values())
            said = f'No run matches "{view.run_filter}"{": " + unknown[0] if unknown else "."}'
            lines += quiet(f"{said} Esc clears the filter.", width)
        for problem in view.problems[: room - len(lines)]:
            lines += wrapped(f"! {problem}", width, "warn")
        heading = [*title("Runs"), span(f" {self._count()}", "muted")]
        shown = (top, len(rows)) if len(rows) > room else None
        hints = self._hints(width)
        if headed:
            return Content(heading, [headings, *lines], [], hints, shown)
        return Content(headings, lines, [], [[span(self._count(), "muted")], *hints], shown)

    def _table(self, rows: list[Row], width: int) -> list[Line]:
        columns = list(run_columns(self.view, self._differing(), width))
        cells = [[column.cell(row) for row in rows] for column in columns]
        # A column only widens, so that the table stands still as it scrolls.
        known = self._needs[1] if self._needs[0] == (key := (width, len(self.view.rows))) else {}
        needs = [
            max([known.get(column.title, 0), *map(width_of, each)])
            for column, each in zip(columns, cells, strict=True)
        ]
        self._needs = key, {column.title: n for column, n in zip(columns, needs, strict=True)}
        widths = fitting(columns, needs, width - _SIGN_CELLS)
        right = {place for place, at in enumerate(widths) if columns[at].right}

        def aligned(line: list[Line]) -> Line:
            return table_row(line, list(widths.values()), right)

        lines = [[gap(_SIGN_CELLS), *aligned([self._heading(columns[at]) for at in widths])]]
        for number, row in enumerate(rows):
            line = fit([self._signs(row), *aligned([cells[at][number] for at in widths])], width)
            style = "selected" if row is self.view.row else ""
            lines.append(restyled(line, style, ("choose", row.name)))
        return lines

    def _differing(self) -> list[str]:
        """Found again only when the list changes: it takes every parameter of every run."""
        rows = self.view.rows[:_SURVEYED_RUNS]
        runs = list({run.name: run for row in rows for run in row.runs[:4]}.values())
        if self._parameters[0] != (key := {run.name: len(run.params) for run in runs}):
            self._parameters = key, parameter_columns(runs, _MOST_PARAMETERS)
        return self._parameters[1]

    def _heading(self, column: Column) -> Line:
        arrow = ("▼" if self.view.reverse else "▲") * (column.order == self.view.order)
        return [
            span(column.title + arrow, "muted", ("order", column.order) if column.order else None)
        ]

    def _signs(self, row: Row) -> tuple[str, str, None]:
        view = self.view
        is_marked = all(run.name in view.marked for run in row.runs)
        fold = " " if not row.sweep else "-" if row.sweep in view.unfolded else "+"
        return f"{'▸' if row is view.row else ' '}{'◆' if is_marked else ' '}{fold}", "accent", None

    def _count(self) -> str:
        view = self.view
        count = len(view.runs)
        text = f'{len(view.rows)} of {count} match "{view.run_filter}"'
        text = text if view.run_filter else f"{count} in all"
        return text + (f", {len(view.problems)} unreadable" if view.problems else "")

    def _hints(self, width: int) -> list[Line]:
        view = self.view
        if problem := parse_filter(view.run_filter).problem:
            return [cut([span(f"! {problem}", "warn")], width - 16)]
        sweep = view.row.sweep if view.row else None
        folding = "fold" if sweep in view.unfolded else "unfold"
        return [
            hint("enter", folding, ("open", None)) if sweep else [],
            hint("/", "filter", ("find", None)),
            hint("o", f"sort: {view.order.removeprefix(PARAMETER)}", ("next_order", None)),
            hint("space", "mark", ("mark", None)),
            hint("T", "tag", ("tag", None)),
            hint("N", "note", ("note", None)),
            hint("R", "rename", ("rename", None)),
        ]

"""The tables and text that a trainer has put up with `Job.show`."""

from dataclasses import dataclass

from azsup.runs import files
from azsup.runs.folder import RunFolder

_MOST_PANELS = 12
_MOST_BYTES = 1 << 20
_MOST_ROWS = 500


@dataclass(frozen=True)
class Panel:
    title: str
    text: str
    columns: list[str]
    rows: list[list[str]]  # All as long as the longest.


def read_panels(folder: RunFolder) -> list[Panel]:
    """Tables first. One that is damaged or oversized is left out."""
    panels = []
    for path in folder.report_files("panel")[:_MOST_PANELS]:
        try:
            content = files.read(path) if files.size(path) <= _MOST_BYTES else {}
            rows = [list(map(str, row)) for row in (content["columns"], *content["rows"])]
            count = max(map(len, rows))
            columns, *rows = (row + [""] * (count - len(row)) for row in rows[: _MOST_ROWS + 1])
            title, text = str(content["title"]), str(content["text"])
        except (TypeError, KeyError, RecursionError):
            continue
        panels.append(Panel(title, text, columns if any(columns) else [], rows))
    return sorted(panels, key=lambda panel: not panel.rows)

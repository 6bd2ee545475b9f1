"""Printing. Whatever came from a run is printed as text, never as markup or escape codes."""

import shlex
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from azsup.runs.snapshot import State
from azsup.runs.text import inert

STATE_STYLES = {
    State.QUEUED: "blue",
    State.STARTING: "cyan",
    State.RUNNING: "green",
    State.PAUSED: "yellow",
    State.STOPPING: "yellow",
    State.FINISHED: "bold green",
    State.STOPPED: "bold yellow",
    State.FAILED: "bold red",
    State.LOST: "bold magenta",
}

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
Cell = str | Text


def text(content: object, style: str = "") -> Text:
    return content if isinstance(content, Text) else Text(inert(str(content)), style)


def say(content: object, style: str = "") -> None:
    console.print(text(content, style))


def warn(message: str) -> None:
    print(f"warning: {inert(message)}", file=sys.stderr)


def state_text(state: State) -> Text:
    return Text(state.value, STATE_STYLES[state])


def hint(verb: str, name: str) -> str:
    return f"azsup {verb} {shlex.quote(name)}"


def print_table(
    rows: Iterable[Sequence[Cell]], header: Sequence[str] = (), indent: int = 0
) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be copied and grepped."""
    cells = [[text(cell) for cell in row] for row in rows]
    if header:
        cells.insert(0, [text(title, "bold") for title in header])
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line = Text(" " * indent)
        for cell, width in zip(row, widths, strict=True):
            line.append_text(cell).append(" " * (width + 2 - cell_len(cell.plain)))
        line.rstrip()
        lines.append(line)
    if lines:
        console.print(Text("\n").join(lines))

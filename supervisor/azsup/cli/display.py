"""Printing. Whatever came from a run is printed as text, never as markup or escape codes."""

import shlex
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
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


def state_text(state: State, pruned: str | None = None) -> Text:
    return Text("pruned", "dim") if pruned else Text(state.value, STATE_STYLES[state])


def hint(verb: str, name: str) -> str:
    return f"azsup {verb} {shlex.quote(name)}"


def print_table(
    rows: Iterable[Sequence[Cell]], header: Sequence[str] = (), indent: int = 0
) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be copied and grepped."""
    table = [list(map(_segments, row)) for row in rows]
    if header:
        table.insert(0, [_segments(text(title, "bold")) for title in header])
    lengths = [[sum(cell_len(part.text) for part in cell) for cell in row] for row in table]
    widths = list(map(max, zip(*lengths, strict=True)))
    output = []
    for row, own_lengths in zip(table, lengths, strict=True):
        gap = indent
        for cell, length, width in zip(row, own_lengths, widths, strict=True):
            if length:
                output += [Segment(" " * gap), *cell]
                gap = 0
            gap += width + 2 - length
        output.append(Segment.line())
    console.print(Segments(output), end="")


def _segments(cell: Cell) -> list[Segment]:
    """Laying a table out as `Text` would take most of a second for a thousand runs."""
    if not isinstance(cell, Text):
        return [Segment(inert(str(cell)))]
    if not cell.spans:
        return [Segment(cell.plain, console.get_style(cell.style) if cell.style else None)]
    return list(cell.render(console))

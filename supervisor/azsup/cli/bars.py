"""A live run's progress bars, for a terminal."""

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from azsup.cli.display import console, state_text, text
from azsup.cli.summary import gpu_text, metric_text
from azsup.runs.status import RunStatus
from azsup.runs.text import inert
from azsup.units import format_duration, format_number, format_progress


def _count(done: float, total: float | None, unit: str) -> str:
    if not total:
        return ""
    return f"{format_number(int(done))}/{format_number(int(total))} {unit}".rstrip()


def progress_bars(status: RunStatus, unfinished_line: str) -> RenderableType:
    snapshot, grid = status.snapshot, Table.grid(padding=(0, 1))
    grid.add_column(width=12, no_wrap=True)
    grid.add_column(width=max(8, min(30, console.width - 62)))
    grid.add_column(no_wrap=True, overflow="ellipsis", max_width=max(10, console.width - 34))

    def bar(fraction: float | None) -> RenderableType:
        return "" if fraction is None else ProgressBar(1.0, fraction, complete_style="cyan")

    if phase := snapshot.phase:
        share = phase.done / phase.total if phase.total else None
        grid.add_row(
            text(phase.name), bar(share), text(_count(phase.done, phase.total, phase.unit))
        )
    facts = [format_duration(status.elapsed_s)]
    if status.fraction is not None:
        facts = [format_progress(status.fraction), *facts, f"ETA {format_duration(status.eta_s)}"]
    facts += [f"waiting for {snapshot.waiting_for}"] if snapshot.waiting_for else []
    facts += [metric_text(status)] if status.main_metric else []
    facts += [f"GPU {gpu_text(status)}"] if snapshot.usage.gpus else []
    grid.add_row(state_text(status.state), bar(status.fraction), text("  ".join(facts)))
    if not unfinished_line:
        return grid
    drawing = Text.from_ansi(
        inert(unfinished_line, colours=True), no_wrap=True, overflow="ellipsis"
    )
    return Group(drawing, grid)

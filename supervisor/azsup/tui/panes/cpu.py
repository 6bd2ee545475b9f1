"""The machine's cores and memory, and the run's share of them."""

from azsup.runs.status import RunStatus
from azsup.series.history import History
from azsup.tui.cells import Line, bar, blocks, fit, joined, labelled, span
from azsup.tui.panes.base import Content, ScrollingPane, title
from azsup.tui.panes.gauges import LABEL_WIDTH, gauge, history_rows, memory, source_note
from azsup.tui.panes.processes import process_lines
from azsup.tui.sources.machine import Reading
from azsup.tui.view_state import ViewState
from azsup.units import UNKNOWN, format_bytes, format_percent

_CORE_WIDTH = 16


class CpuPane(ScrollingPane):
    """A full one has a bar for each core. A small one ends with the run's processes."""

    def __init__(self, view: ViewState, full: bool) -> None:
        super().__init__(view)
        self._full = full

    def full_content(self, width: int, height: int) -> Content:
        view, status = self.view, self.view.status
        reading, history, is_recorded = view.hardware()
        cores, total = reading.cores_percent, reading.memory_total_bytes
        used = (
            total - reading.memory_available_bytes
            if total and reading.memory_available_bytes is not None
            else None
        )
        load = format_percent(sum(cores) / len(cores) if cores else None)
        heading = [*title("CPU"), span(f" {len(cores)} cores" if len(cores) > 1 else "", "muted")]
        heading += [span(", no GPU" * view.lacks_gpu(), "muted")]
        if height == 1:
            figures = [[span("load ", "muted"), span(load, "bold")]]
            figures += [[span("mem ", "muted"), span(memory(used, total), "bold")]]
            return Content(heading, [joined(figures)])
        gauges = [
            ("load", load, "cores", 100, "s0"),
            ("mem", memory(used, total), "memory", total, "s3"),
        ]
        if status and history is not view.machine_history:
            cpu, rss = _run_figures(status, history)
            gauges += [("run", cpu, "cpu", 100 * len(cores), "s2")]
            gauges += [("rss", rss, "rss", None, "s1")] if self._full else []
        each = _core_lines(
            reading, width, bars=self._full and len(cores) <= 4 * (width // _CORE_WIDTH)
        )
        tree = [] if self._full else process_lines(view, width)
        tree = [[], *tree] if tree and height >= len(each) + len(gauges) + len(tree) + 1 else tree
        room = max(len(gauges), height - len(each) - len(tree))
        lines: list[Line] = []
        for at, (label, figure, name, top, style) in enumerate(gauges):
            tall = -(-(room - len(lines)) // (len(gauges) - at))
            rows = history_rows(history.curve(name), top, width - LABEL_WIDTH, tall, style)
            lines += gauge(label, figure, rows)
        lines = each + lines
        lines += tree if height > len(lines) + 1 else []
        return Content(heading, lines, source_note(view, reading, history, is_recorded))


def _run_figures(status: RunStatus, history: History) -> tuple[str, str]:
    """Its CPU use and resident memory now, or over its life once it has ended."""
    usage, cpu, rss = status.snapshot.usage, history.curve("cpu"), history.curve("rss")
    if status.state.ended and cpu and cpu.means and rss and rss.highs:
        peak = format_bytes(max(rss.highs)).replace(" ", "").removesuffix("iB")
        return f"avg {format_percent(sum(cpu.means) / len(cpu.means))}", f"max {peak}"
    return format_percent(usage.cpu_percent), format_bytes(usage.rss_bytes)


def _core_lines(reading: Reading, width: int, bars: bool) -> list[Line]:
    cores = reading.cores_percent
    if bars and cores:
        across = min(len(cores), width // _CORE_WIDTH)
        length = (width + 3) // across - 3
        cells = [
            [span(f"{at:<3}", "muted"), *bar(load / 100, length - 8, "s0"), span(f"{load:4.0f}%")]
            for at, load in enumerate(cores)
        ]
        return [joined(cells[at : at + across], "   ") for at in range(0, len(cells), across)]
    room = max(1, width - LABEL_WIDTH)
    each = max(1, min(4, room // max(1, len(cores))))
    glyphs = blocks([load / 100 for load in cores])[0]
    text = "".join(glyph * max(1, each - 1) + " " * (each > 1) for glyph in glyphs)
    rows = [[span(text[at : at + room], "s0")] for at in range(0, len(text), room)]
    return labelled(fit([span("cores", "muted")], LABEL_WIDTH), rows or [[span(UNKNOWN, "muted")]])

"""Each GPU: how busy and how full it is and has been, its heat and power, and who holds it."""

from azsup.hardware.gpus import Gpu
from azsup.series.history import History
from azsup.tui.cells import Line, ends, fit, gap, joined, labelled, span, width_of, wrapped
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title
from azsup.tui.panes.gauges import LABEL_WIDTH, gauge, history_rows, memory, source_note
from azsup.tui.sources.machine import Reading
from azsup.tui.view_state import ViewState
from azsup.units import UNKNOWN, format_bytes, format_percent

_CARD_LINES = 4
_CARD_WIDTH = 50
_HOT_C = 83


class GpuPane(ScrollingPane):
    """A full one scrolls; a small one falls back to a line for each GPU."""

    def __init__(self, view: ViewState, full: bool) -> None:
        super().__init__(view)
        self._full = full

    def full_content(self, width: int, height: int) -> Content:
        reading, history, is_recorded = self.view.hardware()
        gpus, note = reading.gpus, source_note(self.view, reading, history, is_recorded)
        if not gpus:
            problem, none = reading.gpu_problem, "no GPU" if reading.time else "not known yet"
            lines = wrapped(f"! {problem}", width, "warn") if problem else quiet(none, width)
            return Content(title("GPU"), lines)
        if not self._full and 0 < height < _CARD_LINES * len(gpus):
            # Those of the run come first, in case there is no room for all.
            ours = self.view.status.snapshot.usage.gpus if self.view.status else []
            shown = sorted(gpus, key=lambda gpu: len(gpus) > height and gpu.index not in ours)
            return Content(title("GPU"), [_line(gpu, history, width) for gpu in shown], note)
        across = max(1, min(width // _CARD_WIDTH, -(-len(gpus) // 2)))
        down = -(-len(gpus) // across)
        spaced = self._full and (not height or height >= down * (_CARD_LINES + 1) - 1)
        tall = max(2, (height + spaced) // down - spaced - 2)
        card_width = (width - 3 * (across - 1)) // across
        cards = [_card(gpu, reading, history, card_width, tall) for gpu in gpus]
        lines = []
        for first in range(0, len(cards), across):
            lines += [[]] if first and spaced else []
            for parts in zip(*cards[first : first + across], strict=True):
                lines.append(joined([fit(part, card_width) for part in parts], "   "))
        return Content(title("GPU"), lines, note)


def _card(gpu: Gpu, reading: Reading, history: History, width: int, tall: int) -> list[Line]:
    name = (gpu.name or "unreadable").removeprefix("NVIDIA ").removeprefix("GeForce ")
    room = width - LABEL_WIDTH
    util = history_rows(history.curve(f"gpu{gpu.index}.util"), 100, room, tall - tall // 2, "good")
    held = history_rows(
        history.curve(f"gpu{gpu.index}.memory"), gpu.total_bytes, room, tall // 2, "s3"
    )
    limit = "" if gpu.power_limit_w is None else f"/{gpu.power_limit_w:.0f}"
    vitals = [_heat(gpu), [span(f"{_watts(gpu)}{limit} W")]]
    if gpu.throttled:
        vitals.insert(0, [span(f"! {'+'.join(gpu.throttled)} throttle", "warn")])
    return [
        ends([span(f"{gpu.index} ", "accent bold"), span(name, "bold")], joined(vitals), width),
        *gauge("util", format_percent(gpu.util_percent), util),
        *gauge("mem", memory(gpu.used_bytes, gpu.total_bytes), held),
        *labelled([span("held  ", "muted")], [_holders(gpu, reading, width - 6)]),
    ]


def _line(gpu: Gpu, history: History, width: int) -> Line:
    figures = [
        span(f" {format_percent(gpu.util_percent):>4}", "bold"),
        span(f" {memory(gpu.used_bytes, gpu.total_bytes):>8} "),
        *fit(_heat(gpu), 4, right=True),
    ]
    figures += [span(f" {_watts(gpu):>3}W", "muted")] if width >= 34 else []
    figures += [span("!" if gpu.throttled else " ", "warn")]
    room = width - 2 - width_of(figures)
    util = history_rows(history.curve(f"gpu{gpu.index}.util"), 100, room, 1, "good")[0]
    return [span(str(gpu.index), "accent bold"), gap(1), *util, *figures]


def _heat(gpu: Gpu) -> Line:
    heat = gpu.temperature_c
    return [span(f"{UNKNOWN if heat is None else heat}°C", "bad" if (heat or 0) >= _HOT_C else "")]


def _watts(gpu: Gpu) -> str:
    return UNKNOWN if gpu.power_w is None else f"{gpu.power_w:.0f}"


def _holders(gpu: Gpu, reading: Reading, width: int) -> Line:
    if not gpu.processes:
        return [span(UNKNOWN if gpu.processes is None else "by no process", "muted")]
    parts = [
        [span(name, "accent" if is_run else "warn"), span(f" {format_bytes(used or None)}")]
        for (name, is_run), used in reading.held_on(gpu).most_common()
    ]
    for count in range(len(parts), 0, -1):
        more = [[span(f"+{len(parts) - count}", "muted")]] if count < len(parts) else []
        if width_of(line := joined(parts[:count] + more, ", ")) <= width:
            break
    return line

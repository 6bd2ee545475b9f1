"""The run's process tree, with each worker's share of its CPU time."""

import time
from collections.abc import Iterator, Sequence

from azsup.runs.usage import ProcessUsage
from azsup.tui.cells import Line, bar, span, table_row
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title
from azsup.tui.view_state import ViewState
from azsup.units import UNKNOWN, format_bytes, format_percent


class ProcessesPane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        status, detail = self.view.status, self.view.detail
        lines = process_lines(self.view, width) or quiet("None have been seen.", width)
        note = []
        if status and detail and detail.reading and not status.snapshot.live_attempt:
            when = time.strftime("%b %d %H:%M", time.localtime(detail.reading.time))
            note = [span(f"last seen {when}", "muted")]
        return Content(title("Processes"), lines, note)


def process_lines(view: ViewState, width: int) -> list[Line]:
    members = view.detail.reading.members if view.detail and view.detail.reading else ()
    if not members or not view.status:
        return []
    widths = {"PID": 7, "COMMAND": 0, "SHARE": 8, "CPU": 5, "RSS": 8, "THREADS": 7}
    for column, below in (("THREADS", 72), ("PID", 56), ("SHARE", 46)):
        if width < below:
            del widths[column]
    widths["COMMAND"] = max(4, width - sum(widths.values()) - 2 * (len(widths) - 1))
    headings = {column: [span(column, "muted")] for column in widths}
    if not view.status.snapshot.live_attempt:
        headings["COMMAND"] = [span("LAST SEEN", "muted")]
    total = sum(member.cpu_percent or 0 for member in members) or 1
    rows = [headings]
    for branch, member in _tree(members):
        share = None if member.cpu_percent is None else member.cpu_percent / total
        rows.append(
            {
                "PID": [span(str(member.pid), "muted")],
                "COMMAND": [span(branch, "off"), span(member.command)],
                "SHARE": bar(share, 8, "s2"),
                "CPU": [span(format_percent(member.cpu_percent))],
                "RSS": [span(format_bytes(member.rss_bytes))],
                "THREADS": [span(str(member.threads or UNKNOWN), "muted")],
            }
        )
    right = {at for at, column in enumerate(widths) if column not in ("COMMAND", "SHARE")}
    return [table_row([row[c] for c in widths], list(widths.values()), right) for row in rows]


def _tree(members: Sequence[ProcessUsage]) -> Iterator[tuple[str, ProcessUsage]]:
    pids = {member.pid for member in members}

    def below(parent: ProcessUsage, indent: str) -> Iterator[tuple[str, ProcessUsage]]:
        children = [w for w in members if w.parent == parent.pid and w is not parent]
        for child in children:
            last = child is children[-1]
            yield indent + ("└ " if last else "├ "), child
            yield from below(child, indent + ("  " if last else "│ "))

    for root in members:
        if root.parent not in pids:
            yield "", root
            yield from below(root, "")

"""The list from which metrics are picked for plotting."""

from collections.abc import Mapping, Sequence

from azsup.tui.cells import ends, hint, restyled, span
from azsup.tui.panes.base import Content, Pane, quiet, title, window
from azsup.tui.panes.states import number
from azsup.tui.view_state import ViewState

MOST_PINNED = 8


class MetricsPane(Pane):
    scrolls = True

    def __init__(self, view: ViewState, pins: bool) -> None:
        super().__init__(view)
        self.filter = ""
        self.current: str | None = None
        self._pins = pins
        self._pinned: list[str] = []
        self._all: Sequence[str] = ()
        self._names: Sequence[str] = ()
        self._values: Mapping[str, float] = {}
        self._is_chosen = False
        self._top = 0

    def offer(self, names: Sequence[str], values: Mapping[str, float]) -> None:
        words = self.filter.lower().split()
        self._all, self._values = names, values
        self._names = [n for n in names if all(w in n.lower() for w in words)] if words else names
        if not self._is_chosen or self.current not in self._names:
            self.current = self._names[0] if self._names else None

    def plotted(self) -> list[str]:
        pinned = [name for name in self._pinned if name in self._all]
        return pinned if self.current in (None, *pinned) else [*pinned, str(self.current)]

    def scroll(self, by: int) -> None:
        if self.current in self._names:
            at = self._names.index(self.current) + by
            self.choose(self._names[max(0, min(len(self._names) - 1, at))])

    def choose(self, what: object) -> None:
        self.current, self._is_chosen = str(what), True

    def pin(self) -> None:
        if self.current in self._pinned:
            self._pinned.remove(self.current)
        elif self.current is not None and self._pins:
            self._pinned = [*self._pinned, self.current][-MOST_PINNED:]

    def content(self, width: int, height: int) -> Content:
        names = self._names
        cursor = names.index(self.current) if self.current in names else 0
        self._top = top = window(self._top, cursor, len(names), height)
        lines = []
        for name in names[top : top + height]:
            current = name == self.current
            signs = f"{'▸' if current else ' '}{'◆' if name in self._pinned else ' '}"
            value = [number(self._values[name], "muted")] if name in self._values else []
            line = ends([span(signs, "accent"), span(name)], value, width)
            lines.append(restyled(line, "selected" if current else "", ("choose", name)))
        count = f'{len(names)} match "{self.filter}"' if self.filter else str(len(names))
        hints = [hint("/", "filter", ("find", None))]
        return Content(
            [*title("Metrics"), span(f" {count}", "muted")],
            lines or quiet("None.", width),
            hints=[*hints, hint("space", "pin", ("mark", None))] if self._pins else hints,
            shown=(top, len(names)) if len(names) > height else None,
        )

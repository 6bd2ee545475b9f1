"""Every key, on one page."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from azsup.tui.dialogs.base import Dialog
from azsup.tui.keys import KEYS, MOVES

_COLUMN_WIDTH = 34


class Help(Dialog[None]):
    DEFAULT_CSS = """
    Help #box { width: 76; height: 24; padding: 0 1 0 2; }
    Help VerticalScroll { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q,enter,f1", "cancel")]
    heading = "Keys"

    def body(self) -> ComposeResult:
        sections = {name: [(key.shown, key.label) for key in keys] for name, keys in KEYS.items()}
        sections["Move"] = list(MOVES)
        left = self._column(sections, ("Steer the run", "Runs", "Dashboard"))
        right = self._column(sections, ("Move", "Plots", "Find"))
        if self.app.size.width >= 76:
            pairs = zip_longest(left, right, fillvalue=Text())
            lines = [Text.assemble(a, " " * (_COLUMN_WIDTH - len(a)), b) for a, b in pairs]
        else:
            lines = [*left, *right]
        yield VerticalScroll(Static(Text("\n").join(lines)))

    def on_mount(self) -> None:
        self.query_one("#box").border_subtitle = "Click a tab, row or key; the wheel scrolls"

    def on_click(self) -> None:
        self.dismiss(None)

    def _column(
        self, sections: dict[str, list[tuple[str, str]]], names: Sequence[str]
    ) -> list[Text]:
        accent = "" if self.app.no_color else self.app.current_theme.primary
        width = max(len(key) for name in names for key, _ in sections[name]) + 2
        lines: list[Text] = []
        for name in names:
            lines.append(Text(name, "bold"))
            for key, label in sections[name]:
                lines.append(Text.assemble((key.ljust(width), f"bold {accent}"), label))
        return lines

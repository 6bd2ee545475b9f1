"""One line of input, in the footer's place."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Input

from azsup.tui.dialogs.base import field


class Prompt(ModalScreen[str]):
    DEFAULT_CSS = """
    Prompt { align: left bottom; background: transparent; }
    Prompt .field { height: 1; background: $surface; }
    Prompt Label { padding: 0 1; color: $accent; text-style: bold; }
    Prompt Input { width: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "cancel")]

    def __init__(
        self, label: str, value: str, typed: Callable[[str], None] | None = None, example: str = ""
    ) -> None:
        """`typed` is told each change, and is told of nothing typed if the user cancels."""
        super().__init__()
        self._label, self._value, self._typed = label, value, typed
        self._example = example

    def compose(self) -> ComposeResult:
        yield field(f"{self._label}:", Input(self._value, self._example, compact=True))

    def on_input_changed(self, message: Input.Changed) -> None:
        if self._typed:
            self._typed(message.value)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.dismiss(message.value)

    def action_cancel(self) -> None:
        if self._typed:
            self._typed("")
        self.dismiss(None)

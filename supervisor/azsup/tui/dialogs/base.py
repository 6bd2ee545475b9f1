"""A box over the dashboard, and a form in one whose work is done in the background."""

import shlex
import threading
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Static

from azsup.errors import UserError
from azsup.runs.text import inert

T = TypeVar("T")


def text(content: str, style: str = "") -> Text:
    """Textual would read a plain string as markup."""
    return Text("\n".join(map(inert, content.split("\n"))), style)


def field(label: str, control: Widget) -> Horizontal:
    if isinstance(control, Input):
        control.cursor_blink = False
    return Horizontal(Label(text(label)), control, classes="field")


class Dialog(ModalScreen[T]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: transparent; }
    Dialog #box {
        width: 72; max-width: 100%; height: auto; max-height: 100%; padding: 1 2;
        background: $background; border: round $accent;
        border-title-color: $foreground; border-title-style: bold;
    }
    Dialog VerticalScroll { height: auto; scrollbar-size-vertical: 1; }
    Dialog .field { height: 1; }
    Dialog .field > Label { width: 22; padding-right: 1; text-overflow: ellipsis; }
    Dialog .field > Input, Dialog .field > Select { width: 1fr; }
    Dialog #problem { color: $error; text-style: bold; height: auto; display: none; }
    Dialog #buttons { height: 2; padding-top: 1; align-horizontal: right; }
    Dialog Button { margin-left: 2; min-width: 8; padding: 0 1; }
    Dialog Button:focus { text-style: bold underline; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "cancel")]
    heading = ""
    buttons: tuple[tuple[str, str], ...] = ()  # Each one's label and action.

    def body(self) -> ComposeResult:
        yield from ()

    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title = text(self.heading)
            yield from self.body()
            if not self.buttons:
                return
            yield Static(id="problem")
            with Horizontal(id="buttons"):
                for at, (label, action) in enumerate(self.buttons):
                    yield Button(
                        label,
                        "default" if at else "primary",
                        action=f"screen.{action}",
                        compact=True,
                    )

    def action_cancel(self) -> None:
        self.dismiss(None)


class Form(Dialog[Sequence[str]]):
    """It stays open, with the reason, if its work fails."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
    ]
    AUTO_FOCUS = "Input"
    _busy = False

    def work(self) -> Callable[[], Sequence[str]]:
        """Reads the fields, and returns what to do with them."""
        raise NotImplementedError

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        if not self._busy:
            self._busy = True
            self.query_one("#box").border_subtitle = "working…"
            self.in_background(self.work(), self.dismiss, self._failed)

    def _failed(self, problem: str) -> None:
        self._busy = False
        self.query_one("#box").border_subtitle = ""
        self.show_problem(problem)

    def show_problem(self, problem: str) -> None:
        label = self.query_one("#problem", Static)
        label.update(text(f"! {problem}"))
        label.display = bool(problem)

    def in_background(
        self, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[str], object]
    ) -> None:
        def finish(then: Callable[[], object]) -> None:
            if self.is_attached and self.is_active:
                then()

        def run() -> None:
            try:
                outcome = work()
            except Exception as error:  # A plug-in's fault, too, belongs in the form.
                problem = str(error) if isinstance(error, UserError | OSError) else repr(error)
                self.call_later(finish, lambda: failed(problem))
            else:
                self.call_later(finish, lambda: done(outcome))

        threading.Thread(target=run, name="form", daemon=True).start()


class OneField(Form):
    buttons = (("enter Save", "submit"), ("esc Cancel", "cancel"))

    def __init__(
        self, heading: str, label: str, value: str, apply: Callable[[str], Sequence[str] | None]
    ) -> None:
        super().__init__()
        self.heading, self._label, self._apply = heading, label, apply
        self._input = Input(inert(value), compact=True, select_on_focus=False)

    def body(self) -> ComposeResult:
        yield field(self._label, self._input)

    def work(self) -> Callable[[], Sequence[str]]:
        typed = self._input.value

        def save() -> Sequence[str]:
            return self._apply(typed) or []

        return save


def scrolling(*children: Widget) -> VerticalScroll:
    return VerticalScroll(*children, can_focus=False)


def assignments(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise UserError(f"{str(error).lower()}. Quote a value as for a shell") from None

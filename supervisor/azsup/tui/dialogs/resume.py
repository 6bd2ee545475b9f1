"""Going on with an ended run, perhaps with other settings."""

import os
from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.widgets import Input, Static

from azsup.launch.starting import restart_run
from azsup.runs.snapshot import State
from azsup.runs.status import RunStatus
from azsup.tui.dialogs.base import Form, assignments, field, text
from azsup.units import format_duration


class Resume(Form):
    AUTO_FOCUS = "Input, Button"
    buttons = (("enter Resume", "submit"), ("esc Cancel", "cancel"))

    def __init__(self, status: RunStatus) -> None:
        super().__init__()
        self._status, self.heading = status, f"Resume {status.name}"
        self._changes = Input(_longer(status), placeholder="KEY=VALUE …", compact=True)

    def body(self) -> ComposeResult:
        status, saved = self._status, self._status.snapshot.checkpoints
        if saved:
            yield Static(text(f"It goes on from {os.path.basename(saved[-1].path)}."))
        else:
            yield Static(text("It has reported no checkpoint, so it may start from the beginning."))
        if status.spec.trainer:
            yield field("with these changes", self._changes)

    def work(self) -> Callable[[], Sequence[str]]:
        folder, typed = self._status.folder, self._changes.value
        return lambda: restart_run(folder, assignments(typed))


def _longer(status: RunStatus) -> str:
    """A finished run would end again at once, so twice its length is proposed."""
    if status.state is not State.FINISHED or not status.spec.trainer:
        return ""
    values = {key: each.value for key, each in status.settings.items()}
    budget_s, length = values.get("time_budget"), status.spec.display.length
    if budget_s and status.elapsed_s >= 0.9 * budget_s:
        return f"time_budget={format_duration(2 * max(budget_s, status.elapsed_s))}"
    return f"{length}={2 * values[length]}" if length and values.get(length) else ""

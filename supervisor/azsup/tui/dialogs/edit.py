"""The settings that can change while a run goes."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.widgets import Input, Static

from azsup.launch import requests
from azsup.probe.protect import LR_SCALE
from azsup.runs.in_force import values_of
from azsup.runs.status import RunStatus
from azsup.runs.text import inert
from azsup.tui.dialogs.base import Form, assignments, field, scrolling, text
from azsup.units import setting_text


class EditSettings(Form):
    buttons = (("enter Apply", "submit"), ("esc Cancel", "cancel"))

    def __init__(self, status: RunStatus) -> None:
        super().__init__()
        self._status, self.heading = status, f"Live settings of {status.name}"
        values = values_of(status.next_settings)
        keys = status.spec.display.live if status.spec.trainer else values
        attempt = status.snapshot.live_attempt
        if attempt and attempt.can_rescue and not status.spec.trainer:
            values.setdefault(LR_SCALE, 1)
        self._before = {key: inert(setting_text(values.get(key))) for key in keys}
        self._inputs = {key: Input(value, compact=True) for key, value in self._before.items()}
        self._others = Input(placeholder="lr=0.001 …", compact=True)

    def body(self) -> ComposeResult:
        fields = [field(key, control) for key, control in self._inputs.items()]
        if self._status.spec.trainer:
            note = "A change is pending until the trainer's next safe point."
        else:
            fields.append(field("KEY=VALUE", self._others))
            note = f"{LR_SCALE} needs only PyTorch. Others wait for azsup.live_settings()."
        yield scrolling(*fields)
        yield Static(text(f"\n{note}", "dim"))

    def work(self) -> Callable[[], Sequence[str]]:
        typed = {key: control.value for key, control in self._inputs.items()}
        changes = [f"{key}={value}" for key, value in typed.items() if value != self._before[key]]
        others, folder = self._others.value, self._status.folder

        def change() -> Sequence[str]:
            if every := changes + assignments(others):
                requests.change_settings(folder, every)
            return []

        return change

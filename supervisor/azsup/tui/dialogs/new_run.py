"""Starting a trainer, with a preview of the settings as fitted to this machine."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.timer import Timer
from textual.widgets import Input, Select, Static

from azsup.runs.spec import Policy
from azsup.tui.dialogs.base import Form, assignments, field, text
from azsup.units import setting_text

if TYPE_CHECKING:
    from azsup.launch.plans import Plan

_TYPING_PAUSE_S = 0.3
_AUTO = "auto"


class NewRun(Form):
    DEFAULT_CSS = """
    NewRun #box { width: 96; height: 34; padding: 0 2; }
    NewRun .field > Label { width: 12; }
    NewRun #preview { height: 1fr; margin-top: 1; }
    """
    AUTO_FOCUS = "#overrides"
    heading = "New run"
    buttons = (("enter Start", "submit"), ("esc Cancel", "cancel"))

    def __init__(self) -> None:
        super().__init__()
        self._trainer = Select[str]([("…", "")], allow_blank=False, compact=True, id="trainer")
        self._profile = Select[str]([(_AUTO, _AUTO)], allow_blank=False, compact=True, id="profile")
        self._overrides = Input(placeholder="KEY=VALUE …", compact=True, id="overrides")
        self._run_name = Input(placeholder="made up, if left empty", compact=True, id="name")
        self._notes, self._table = Static(text("Fitting…", "dim")), Static()
        self._previews = 0
        self._timer: Timer | None = None

    def body(self) -> ComposeResult:
        yield field("trainer", self._trainer)
        yield field("profile", self._profile)
        yield field("overrides", self._overrides)
        yield field("name", self._run_name)
        yield VerticalScroll(self._notes, self._table, id="preview")

    def on_mount(self) -> None:
        self.in_background(_choices, self._offer, self.show_problem)

    def _offer(self, choices: tuple[list[str], list[str]]) -> None:
        for select, names in zip((self._trainer, self._profile), choices, strict=True):
            select.set_options([(text(name), name) for name in names])
        self._preview()

    def on_select_changed(self) -> None:
        self._preview_soon()

    def on_input_changed(self, message: Input.Changed) -> None:
        if message.input is self._overrides:
            self._preview_soon()

    def _preview_soon(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self.set_timer(_TYPING_PAUSE_S, self._preview)

    def _planner(self) -> "Callable[[], Plan]":
        trainer, profile = str(self._trainer.value), str(self._profile.value)
        typed = self._overrides.value

        def plan() -> "Plan":
            from azsup.launch.trainers import plan_trainer

            changes = assignments(typed)
            return plan_trainer(trainer or None, Policy(), profile=profile, assignments=changes)

        return plan

    def _preview(self) -> None:
        self._previews = number = self._previews + 1

        def planned(plan: "Plan") -> None:
            if number == self._previews:
                self.show_problem("")
                self._notes.update(text("".join(f"{note}\n" for note in plan.notes), "italic"))
                self._table.update(_settings_table(plan))

        def refused(problem: str) -> None:
            if number == self._previews:
                self.show_problem(problem)
                self._notes.update("")

        self.in_background(self._planner(), planned, refused)

    def work(self) -> Callable[[], Sequence[str]]:
        plan, name = self._planner(), self._run_name.value.strip() or None
        self._previews += 1  # A preview on its way must not wipe out what this has to say.
        if self._timer:
            self._timer.stop()

        def start() -> Sequence[str]:
            from azsup.launch.starting import start_run

            return [start_run(plan(), name).name]

        return start


def _choices() -> tuple[list[str], list[str]]:
    from azsup.settings.profiles import profile_files
    from azsup.settings.registry import DEFAULT_TRAINER, trainer_names

    trainers = sorted(trainer_names(), key=lambda name: name != DEFAULT_TRAINER)
    return trainers, [_AUTO, *(path.stem for path in profile_files())]


def _settings_table(plan: "Plan") -> Table:
    table = Table("SETTING", "VALUE", "SOURCE", box=None, pad_edge=False, header_style="dim")
    settings = plan.spec.settings
    # The user's own first, as the rest may be out of sight.
    for key in sorted(settings, key=lambda key: _rank(settings[key].source)):
        each = settings[key]
        style = "" if each.source.endswith("default") else "bold"
        table.add_row(text(key), text(setting_text(each.value), style), text(each.source, "dim"))
    return table


def _rank(source: str) -> int:
    return 2 if source.endswith("default") else 1 if source.startswith("profile") else 0

"""The Textual app: themes, the command palette, and the main screen."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.screen import Screen

from azsup.tui.keys import KEYS, VIEWS
from azsup.tui.palette import Palette, prefers_dark, remember_theme, textual_theme, theme_name
from azsup.tui.screen import Main
from azsup.tui.view_state import ViewState


class Dashboard(App[None]):
    TITLE = "azsup"
    CSS = "Toast { width: auto; max-width: 70; padding: 0 1; }"

    def __init__(self, runs: Sequence[str] = ()) -> None:
        """It opens on the run named, or on a comparison of several."""
        colour = "NO_COLOR" not in os.environ
        super().__init__(ansi_color=not colour)
        self.animation_level = "none"
        self._palette = Palette(prefers_dark(), colour)
        view = ViewState(colour=colour, awaited=runs[0] if runs else None)
        if len(runs) > 1:
            view.name, view.marked = "Compare", set(runs)
        self.main = Main(view, self._palette)
        for dark in (True, False):
            self.register_theme(textual_theme(dark))
        self.theme = theme_name(self._palette.dark) if colour else "ansi-dark"

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def action_switch_theme(self) -> None:
        if self._palette.colour:
            self._palette = Palette(not self._palette.dark)
            self.theme = theme_name(self._palette.dark)
            self.main.canvas.recolour(self._palette)
            remember_theme(self._palette.dark)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is not self.main:
            return
        for keys in KEYS.values():
            for key in keys:
                act = partial(self.main.action_do, key.action)
                yield SystemCommand(key.label, f"key: {key.shown}", act)
        for number, name in enumerate(VIEWS, 1):
            act = partial(self.main.action_do, "view", name)
            yield SystemCommand(f"Show {name}", f"key: {number}", act)

"""What each role looks like: in the dark theme, in the light one, and under `NO_COLOR`."""

import contextlib
import os

from rich.color import Color, blend_rgb
from rich.errors import StyleSyntaxError
from rich.style import Style
from textual.theme import Theme

from azsup.runs import files
from azsup.runs.home import config_dir

SERIES = 8
_MOST_STYLES = 4096
# Dark, light, and without colour. These are xterm's 256 colours, whose escape codes are half as
# long as those of true colour, and which look the same in tmux.
_ROLES: dict[str, tuple[int, int, str]] = {
    "background": (233, 231, ""),
    "raised": (236, 254, ""),
    "foreground": (253, 235, ""),
    "muted": (246, 241, ""),
    "off": (240, 248, "dim"),
    "faint": (238, 251, "dim"),
    "accent": (75, 26, ""),
    "good": (78, 28, ""),
    "warn": (221, 130, "bold"),
    "bad": (210, 160, "bold"),
    "s0": (75, 26, ""),
    "s1": (215, 166, ""),
    "s2": (79, 29, ""),
    "s3": (183, 92, ""),
    "s4": (186, 136, ""),
    "s5": (211, 162, ""),
    "s6": (87, 31, ""),
    "s7": (149, 64, ""),
}
# A program's own colours, in the terminal's order, as roles that can be read on either background.
TERMINAL_COLOURS = ("muted", "bad", "good", "warn", "s0", "s3", "s6", "foreground")


def series_style(number: int) -> str:
    return f"s{number % SERIES}"


class Palette:
    """Turns words into a style: roles, `pale`, `selected`, `chip`, and Rich's own words."""

    def __init__(self, dark: bool, colour: bool = True) -> None:
        self.dark, self.colour = dark, colour
        self._roles = {
            role: f"color({styles[not dark]})" if colour else styles[2]
            for role, styles in _ROLES.items()
        }
        self._styles: dict[str, Style] = {}

    def style(self, words: str) -> Style:
        if (style := self._styles.get(words)) is None:
            if len(self._styles) > _MOST_STYLES:
                self._styles.clear()
            style = self._styles[words] = self._build(words.split())
        return style

    def _build(self, words: list[str]) -> Style:
        roles = self._roles
        style = (
            Style(color=roles["foreground"], bgcolor=roles["background"])
            if self.colour
            else Style()
        )
        for word in words:
            if word == "selected":
                style += Style(bgcolor=roles["raised"]) if self.colour else Style(bold=True)
            elif word == "chip":
                style += Style(reverse=True, bold=True)
            elif word == "pale":
                style += Style(color=self._paled(style)) if self.colour else Style(dim=True)
            elif word.startswith("on#"):
                style += Style(bgcolor=word[2:])
            else:
                with contextlib.suppress(StyleSyntaxError):
                    style += Style.parse(roles.get(word, word))
        return style if self.colour else style.without_color

    def _paled(self, style: Style) -> Color:
        assert style.color
        background = Color.parse(self._roles["background"]).get_truecolor()
        return Color.from_triplet(blend_rgb(style.color.get_truecolor(), background, 0.5))


def textual_theme(dark: bool) -> Theme:
    """The same colours, for the dialogs."""
    roles = {
        role: Color.from_ansi(on_dark if dark else on_light).get_truecolor().hex
        for role, (on_dark, on_light, _) in _ROLES.items()
    }
    return Theme(
        name=theme_name(dark),
        dark=dark,
        primary=roles["accent"],
        accent=roles["accent"],
        foreground=roles["foreground"],
        background=roles["background"],
        surface=roles["raised"],
        panel=roles["raised"],
        success=roles["good"],
        warning=roles["warn"],
        error=roles["bad"],
    )


def theme_name(dark: bool) -> str:
    return "dark" if dark else "light"


def prefers_dark() -> bool:
    """The last choice, or else what the terminal says of its background."""
    saved = files.read(config_dir() / "dashboard.json")
    if isinstance(saved, dict) and saved.get("theme") in ("dark", "light"):
        return bool(saved["theme"] == "dark")
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] not in ("7", "15")


def remember_theme(dark: bool) -> None:
    with contextlib.suppress(OSError):
        config_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        files.replace(config_dir() / "dashboard.json", {"version": 1, "theme": theme_name(dark)})

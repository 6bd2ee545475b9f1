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
_ROLES = {  # Dark, light, and without colour.
    "background": ("#10141c", "#fbfbfa", ""),
    "raised": ("#1f2838", "#e2e9f5", ""),
    "foreground": ("#d5dbe6", "#1f2530", ""),
    "muted": ("#8792a6", "#5c6675", ""),
    "off": ("#525c70", "#a3aab5", "dim"),
    "faint": ("#343e52", "#c6ccd6", "dim"),
    "accent": ("#6cb6ff", "#0b62c4", ""),
    "good": ("#6fd38c", "#17793a", ""),
    "warn": ("#f0c05a", "#946200", "bold"),
    "bad": ("#ff7b7b", "#c4222f", "bold"),
    "s0": ("#6cb6ff", "#0b62c4", ""),
    "s1": ("#ffa657", "#c2570a", ""),
    "s2": ("#5fd7b0", "#0a8063", ""),
    "s3": ("#d2a8ff", "#8246d6", ""),
    "s4": ("#f2dc6b", "#8a7400", ""),
    "s5": ("#ff8cb8", "#c72c77", ""),
    "s6": ("#66d9ef", "#00809c", ""),
    "s7": ("#b4c27a", "#5d7015", ""),
}
# A program's own colours, in the terminal's order, as roles that can be read on either background.
TERMINAL_COLOURS = ("muted", "bad", "good", "warn", "s0", "s3", "s6", "foreground")


def series_style(number: int) -> str:
    return f"s{number % SERIES}"


class Palette:
    """Turns words into a style: roles, `pale`, `selected`, `chip`, and Rich's own words."""

    def __init__(self, dark: bool, colour: bool = True) -> None:
        self.dark, self.colour = dark, colour
        self._roles = {role: styles[not dark if colour else 2] for role, styles in _ROLES.items()}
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
    roles = {role: styles[not dark] for role, styles in _ROLES.items()}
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

"""A program's colour codes as the palette's words. Blinking, hiding and the like are dropped."""

import functools
import re
from collections.abc import Iterator

from rich.color import Color

from azsup.tui.cells import Line, span
from azsup.tui.palette import TERMINAL_COLOURS

_CODES = re.compile(r"\x1b\[([0-9;:]*)m")
_ON = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 7: "reverse"}
_OFF = {22: ("bold", "dim"), 23: ("italic",), 24: ("underline",), 27: ("reverse",)}


@functools.lru_cache(maxsize=512)
def coloured(text: str) -> Line:
    styles: dict[str, str] = {}
    line: Line = []
    for at, part in enumerate(_CODES.split(text)):
        if at % 2:
            _apply(part, styles)
        elif part:
            line.append(span(part, " ".join(styles.values())))
    return line


def _apply(sequence: str, styles: dict[str, str]) -> None:
    codes = (int(code or 0) for code in re.split("[;:]", sequence.replace("2::", "2:")))
    for code in codes:
        if code == 0:
            styles.clear()
        elif code in _ON:
            styles[_ON[code]] = _ON[code]
        elif code in _OFF or code in (39, 49):
            for word in _OFF.get(code) or ["foreground" if code == 39 else "background"]:
                styles.pop(word, None)
        elif code // 10 in (3, 4, 9, 10) and code % 10 <= 8:
            behind = code // 10 in (4, 10)
            colour = _extended(codes) if code in (38, 48) else code % 10 % 8
            if isinstance(colour, int) and behind:
                colour = Color.from_ansi(colour).get_truecolor().hex
            word = TERMINAL_COLOURS[colour % 8] if isinstance(colour, int) else colour
            styles["background" if behind else "foreground"] = f"on{word}" if behind else word


def _extended(codes: Iterator[int]) -> int | str:
    """One of the terminal's first 16 colours, or any other in hex."""
    if next(codes, 0) == 2:
        return "#" + "".join(f"{min(255, next(codes, 0)):02x}" for _ in range(3))
    index = min(255, next(codes, 0))
    return index if index < 16 else Color.from_ansi(index).get_truecolor().hex

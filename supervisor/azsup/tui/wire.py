"""Fewer bytes on the wire.

Textual writes a changed line from its widget's left edge, and both colours before every span. On a
full-width widget that is most of a frame, so this writes from where the change begins, and only
the colour that differs. It is the one use of Textual's internals, and a test in a real terminal
holds it to the same picture as a full repaint.
"""

import functools
from collections.abc import Iterator

from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console, RenderableType
from rich.style import Style
from textual._compositor import ChopsUpdate
from textual.strip import Strip

from azsup.tui.cells import NOT_ONE_CELL, text_width

Pen = tuple[str, str, str]  # The codes for attributes, ink and paper.
_PLAIN: Pen = ("", "39", "49")
_ATTRIBUTES = {"bold": "1", "dim": "2", "italic": "3", "underline": "4", "reverse": "7"}


class _Trimmed(ChopsUpdate):
    def render_segments(self, console: Console) -> str:
        system = COLOR_SYSTEMS[console.color_system or "truecolor"]
        parts, held = [], _PLAIN
        for y, first, last in self.spans:
            for end, (x, strip) in zip(self.chop_ends[y], self.chops[y].items(), strict=False):
                if strip is not None and (start := max(x, first)) < (stop := min(end, last)):
                    parts.append(f"\x1b[{y + 1};{start + 1}H")
                    for text, style in _between(strip, start - x, stop - x):
                        pen = _pen(style, system)
                        parts += (_change(held, pen), text)
                        held = pen
        return "".join(parts) + _change(held, _PLAIN)


def _between(strip: Strip, start: int, stop: int) -> Iterator[tuple[str, Style | None]]:
    """`Strip.crop` at a third of the cost."""
    at = 0
    for segment in strip:
        text, width = segment.text, text_width(segment.text)
        if at + width > start:
            first, last = max(0, start - at), min(width, stop - at)
            if last - first < width:
                even = not NOT_ONE_CELL.search(text)
                text = text[first:last] if even else Strip([segment]).crop(first, last).text
            yield text, segment.style
        if (at := at + width) >= stop:
            return


@functools.lru_cache(maxsize=1024)
def _pen(style: Style | None, system: ColorSystem) -> Pen:
    if style is None:
        return _PLAIN
    attributes = ";".join(code for name, code in _ATTRIBUTES.items() if getattr(style, name))
    ink = style.color.downgrade(system).get_ansi_codes() if style.color else ["39"]
    paper = style.bgcolor.downgrade(system).get_ansi_codes(False) if style.bgcolor else ["49"]
    return attributes, ";".join(ink), ";".join(paper)


@functools.lru_cache(maxsize=1024)
def _change(held: Pen, pen: Pen) -> str:
    codes = [new for old, new in zip(held, pen, strict=True) if new and new != old]
    if held[0] and held[0] != pen[0]:
        codes.insert(0, "22" if held[0] in ("1", "2") else "22;23;24;27")
    return f"\x1b[{';'.join(codes)}m" if codes else ""


def trimmed(update: RenderableType | None) -> RenderableType | None:
    if isinstance(update, ChopsUpdate):
        return _Trimmed(update.chops, update.spans, update.chop_ends)
    return update

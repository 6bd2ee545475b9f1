"""Fewer bytes on the wire.

Textual writes a changed line from its widget's left edge. On a full-width widget that is most of
the cost of a frame, so this writes from where the change begins. It is the only use of Textual's
internals, and the test in a real terminal holds it to the same picture.
"""

from rich.console import Console, RenderableType
from textual._compositor import ChopsUpdate


class _Trimmed(ChopsUpdate):
    def render_segments(self, console: Console) -> str:
        parts = []
        for y, first, last in self.spans:
            for end, (x, strip) in zip(self.chop_ends[y], self.chops[y].items(), strict=False):
                if strip is not None and (start := max(x, first)) < (stop := min(end, last)):
                    parts.append(f"\x1b[{y + 1};{start + 1}H")
                    parts.append(strip.crop(start - x, stop - x).render(console))
        return "".join(parts)


def trimmed(update: RenderableType | None) -> RenderableType | None:
    if isinstance(update, ChopsUpdate):
        return _Trimmed(update.chops, update.spans, update.chop_ends)
    return update

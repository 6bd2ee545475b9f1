"""The cursor and the zoom, which all the plots on show share."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

Window = tuple[float, float]

_LEAST_POINTS = 4


@dataclass(frozen=True)
class Viewport:
    """Places are steps or seconds. `places` are those of the values on show, in order."""

    cursor: float | None = None
    window: Window | None = None

    def moved(
        self, cells: int, cell_size: float, places: Sequence[float], whole: Window
    ) -> "Viewport":
        """To the first value that is this far away. At the window's edge, the window follows."""
        if self.cursor is None:
            return replace(self, cursor=places[-1]) if places else self
        target = self.cursor + cells * cell_size
        at = bisect_left(places, target) if cells > 0 else bisect_right(places, target) - 1
        cursor = places[at] if 0 <= at < len(places) else max(whole[0], min(whole[1], target))
        if self.window and not self.window[0] <= cursor <= self.window[1]:
            return Viewport(cursor, _around(cursor, self.window[1] - self.window[0], whole))
        return replace(self, cursor=cursor)

    def pointed(self, place: float, places: Sequence[float]) -> "Viewport":
        return replace(self, cursor=min(places, key=lambda at: abs(at - place), default=None))

    def zoomed(self, factor: float, places: Sequence[float], whole: Window) -> "Viewport":
        """Around the cursor, or else at the newest end."""
        low, high = self.window or whole
        if factor > 1 and len(places) <= _LEAST_POINTS:
            return self
        if (length := (high - low) / factor) >= whole[1] - whole[0]:
            return replace(self, window=None)
        middle = high - length / 2 if self.cursor is None else self.cursor
        return replace(self, window=_around(middle, length, whole))


def _around(middle: float, length: float, whole: Window) -> Window:
    low = max(whole[0], min(whole[1] - length, middle - length / 2))
    return low, low + length

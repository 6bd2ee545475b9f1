"""Cutting the screen up. Each cut returns its two parts in reading order, and one may be empty."""

import math

from textual.geometry import Region

_PLOT_WIDTH, _PLOT_HEIGHT = 36, 8  # The least that is worth drawing.
_PLOT_SHAPE = 4.5  # Cells across for each one down.
_MOST_ACROSS = 3
MOST_PLOTS = _MOST_ACROSS**2


def cut_top(area: Region, height: int) -> tuple[Region, Region]:
    return area.split_horizontal(max(0, min(height, area.height)))


def cut_bottom(area: Region, height: int) -> tuple[Region, Region]:
    return cut_top(area, area.height - height)


def cut_left(area: Region, width: int) -> tuple[Region, Region]:
    return area.split_vertical(max(0, min(width, area.width)))


def cut_right(area: Region, width: int) -> tuple[Region, Region]:
    return cut_left(area, area.width - width)


def plot_grid(area: Region, wanted: int) -> list[Region]:
    """Places for as many of the plots as fit, in the rows that give them the best shape."""
    if not area.area:
        return []
    across = max(1, min(_MOST_ACROSS, area.width // _PLOT_WIDTH))
    most_rows = max(1, min(_MOST_ACROSS, area.height // _PLOT_HEIGHT))
    count = max(1, min(wanted, across * most_rows))

    def misshapen(rows: int) -> float:
        width, height = area.width / math.ceil(count / rows), area.height / rows
        return abs(math.log(width / height / _PLOT_SHAPE))

    rows = min(range(math.ceil(count / across), min(most_rows, count) + 1), key=misshapen)
    places: list[Region] = []
    for rows_left in range(rows, 0, -1):
        strip, area = cut_top(area, area.height // rows_left)
        for places_left in range((count - len(places)) // rows_left, 0, -1):
            place, strip = cut_left(strip, strip.width // places_left)
            places.append(place)
    return places

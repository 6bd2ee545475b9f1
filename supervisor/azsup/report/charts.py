"""The report's pictures, as inline SVG that takes its colours from the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from azsup.report.comparison import COLOURS
from azsup.report.markup import Html, tag
from azsup.report.scales import Scale, place_scale, value_scale
from azsup.series.marks import Mark
from azsup.series.series import Axis, Curve
from azsup.series.timeline import Slot

_WIDTH, _HEIGHT = 420, 230
_RIGHT, _TOP, _BOTTOM = 16, 10, 24
_POSITIONS = 240
_MOST_MARKED_POINTS = 30
_LOG_ABOVE_RATIO = 30


@dataclass(frozen=True)
class Point:
    x: float | str
    y: float
    colour: int | None
    label: str
    is_best: bool


def series_class(colour: int | None) -> str:
    return "grey" if colour is None else f"c{colour % COLOURS}"


def line_chart(
    curves: Sequence[tuple[int | None, str, Curve]],
    axis: Axis,
    title: str,
    marks: Sequence[Mark] = (),
) -> Html:
    """Each curve comes with its colour's number and its label. The first is drawn on top."""
    ends = [f(each) for _, _, c in curves for f, each in ((min, c.lows), (max, c.highs)) if each]
    y = value_scale(ends, 5)
    places = [place for _, _, curve in curves for place in curve.extent(axis)]
    x = place_scale(places, 6, axis == "time", growing=False)
    left, width, height = _frame(y)

    def point(position: float, value: float) -> str:
        across = left + position / (_POSITIONS - 1) * width
        return f"{across:.1f},{_TOP + (1 - y.position(value)) * height:.1f}"

    bands, lines = [], []
    for colour, label, curve in reversed(curves):
        band, line, earlier, look = "", "", "", series_class(colour)
        superseded = curve.superseded(axis)
        for number, stretch in enumerate(curve.columns(axis, x.low, x.high, _POSITIONS)):
            means = [point(at, mean) for at, _, _, mean in stretch]
            if number in superseded:
                earlier += f"M{' '.join(means)}h0"
                continue
            line += f"M{' '.join(means)}h0"
            if colour is not None and any(low != high for _, low, high, _ in stretch):
                highs = [point(at, high) for at, _, high, _ in stretch]
                lows = [point(at, low) for at, low, _, _ in reversed(stretch)]
                band += f"M{' '.join(highs + lows)}z"
            if len(curve.means) <= _MOST_MARKED_POINTS:
                dots = "".join(f"M{mean}h0" for mean in means)
                lines.append(tag("path", d=dots, class_=f"dots {look}"))
        bands += [tag("path", d=band, class_=f"band {look}")] if band else []
        if earlier:
            why = tag("title", f"{label}, before it started again")
            bands.append(tag("path", why, d=earlier, class_=f"line earlier {look}"))
        lines += [tag("path", tag("title", label), d=line, class_=f"line {look}")] if line else []
        for at in sorted({round(x.position(p) * width) // 6 * 6 for p in curve.broken_along(axis)}):
            why = tag("title", f"{label}: NaN or infinite")
            lines.append(tag("text", "×", why, x=left + at, y=_TOP + 8, class_="broken"))
    for at, mark in {
        round(x.position(mark.place) * width) // 6 * 6: mark for mark in marks
    }.items():
        why = tag("title", mark.text)
        lines.append(tag("text", mark.sign, why, x=left + at, y=_TOP + height - 2, class_="mark"))
    return _svg(title, *_axes(x, y, left, width, height), *bands, *lines)


def scatter_chart(points: Sequence[Point], title: str) -> Html:
    """Values that are not all numbers each get a place of their own."""
    y = value_scale([point.y for point in points], 5)
    left, width, height = _frame(y)
    x, positions = _spread_out([point.x for point in points])
    dots = []
    for point, position in zip(points, positions, strict=True):
        across, down = left + position * width, _TOP + (1 - y.position(point.y)) * height
        look = f"point {series_class(point.colour)}" + " best" * point.is_best
        why = tag("title", point.label)
        dots.append(tag("circle", why, cx=round(across, 1), cy=round(down, 1), r=4.5, class_=look))
    return _svg(title, *_axes(x, y, left, width, height), *reversed(dots))


def _spread_out(values: Sequence[float | str]) -> tuple[Scale, list[float]]:
    """With a margin at each end. Numbers that span orders of magnitude get a log scale."""
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) == len(values):
        is_wide = min(numbers) > 0 and max(numbers) / min(numbers) >= _LOG_ABOVE_RATIO
        scale = value_scale(numbers, 5, log=is_wide)
        ticks, positions = scale.ticks, [scale.position(value) for value in numbers]
    else:
        names = sorted(set(map(str, values)))
        places = {name: (at + 0.5) / len(names) for at, name in enumerate(names)}
        most = max(3, 48 // len(names))
        ticks = tuple((places[n], n if len(n) <= most else f"…{n[1 - most :]}") for n in names)
        positions = [places[str(value)] for value in values]
    inset = tuple((0.05 + 0.9 * position, label) for position, label in ticks)
    return Scale(0, 1, inset), [0.05 + 0.9 * position for position in positions]


def _frame(y: Scale) -> tuple[int, int, int]:
    """The left edge, the width and the height of what is inside the axes."""
    left = 12 + 7 * max(len(label) for _, label in y.ticks)
    return left, _WIDTH - left - _RIGHT, _HEIGHT - _TOP - _BOTTOM


def _svg(title: str, *parts: Html) -> Html:
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)


def _axes(x: Scale, y: Scale, left: int, width: int, height: int) -> list[Html]:
    parts = []
    for position, label in y.ticks:
        at = round(_TOP + (1 - position) * height, 1)
        parts.append(tag("path", d=f"M{left},{at}h{width}", class_="grid"))
        parts.append(tag("text", label, x=left - 6, y=round(at + 4, 1), text_anchor="end"))
    for position, label in x.ticks:
        at = round(left + position * width, 1)
        parts.append(tag("text", label, x=at, y=_HEIGHT - 5, text_anchor="middle"))
    return parts


def timeline_chart(slots: Sequence[Slot], colours: Mapping[str, int]) -> Html:
    """A column for each slot, filled with its phases in their shares."""
    parts, at = [], 0
    for slot, same in groupby(slots):
        count, top = len(list(same)), 0.0
        shares = {name: slot.phases[name] for name in colours if slot.phases.get(name)}
        for name, share in shares.items():
            size = {"x": at, "y": round(top, 3), "width": count, "height": round(share, 3)}
            parts.append(tag("rect", **size, class_=f"fill c{colours[name] % COLOURS}"))
            top += share
        if not shares and slot.attempt is not None:
            look, what = ("paused", "paused") if slot.paused else ("idle", "no phase")
            parts.append(tag("rect", tag("title", what), x=at, width=count, height=1, class_=look))
        at += count
    look_all = {"preserveAspectRatio": "none", "class_": "timeline", "role": "img"}
    return tag("svg", *parts, viewBox=f"0 0 {max(1, at)} 1", aria_label="timeline", **look_all)

"""The report's pictures, as inline SVG that takes its colours from the page."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from azsup.report.markup import Html, tag
from azsup.report.scales import Scale, place_scale, value_scale
from azsup.series.series import Axis, Curve
from azsup.series.timeline import Slot

COLOURS = 8
_WIDTH, _HEIGHT = 420, 230
_RIGHT, _TOP, _BOTTOM = 16, 10, 24
_POSITIONS = 240
_MOST_MARKED_POINTS = 30


def series_class(number: int) -> str:
    """Past the last colour, a line is dashed."""
    return f"c{number % COLOURS}" + " dashed" * (number // COLOURS % 2)


def line_chart(curves: Sequence[tuple[int, str, Curve]], axis: Axis, title: str) -> Html:
    """Each curve comes with its colour's number and its label."""
    ends = [f(each) for _, _, c in curves for f, each in ((min, c.lows), (max, c.highs)) if each]
    y = value_scale(ends, 5)
    places = [place for _, _, curve in curves for place in curve.extent(axis)]
    x = place_scale(places, 6, axis == "time", growing=False)
    left = 12 + 7 * max(len(label) for _, label in y.ticks)
    width, height = _WIDTH - left - _RIGHT, _HEIGHT - _TOP - _BOTTOM

    def point(position: float, value: float) -> str:
        across = left + position / (_POSITIONS - 1) * width
        return f"{across:.1f},{_TOP + (1 - y.position(value)) * height:.1f}"

    bands, lines = [], []
    for number, label, curve in curves:
        band, line, look = "", "", series_class(number)
        for stretch in curve.columns(axis, x.low, x.high, _POSITIONS):
            means = [point(at, mean) for at, _, _, mean in stretch]
            line += f"M{' '.join(means)}h0"
            if any(low != high for _, low, high, _ in stretch):
                highs = [point(at, high) for at, _, high, _ in stretch]
                lows = [point(at, low) for at, low, _, _ in reversed(stretch)]
                band += f"M{' '.join(highs + lows)}z"
            if len(curve.means) <= _MOST_MARKED_POINTS:
                dots = "".join(f"M{mean}h0" for mean in means)
                lines.append(tag("path", d=dots, class_=f"dots c{number % COLOURS}"))
        bands += [tag("path", d=band, class_=f"band {look}")] if band else []
        lines += [tag("path", tag("title", label), d=line, class_=f"line {look}")] if line else []
        for at in sorted({round(x.position(p) * width) // 6 * 6 for p in curve.broken_along(axis)}):
            why = tag("title", f"{label}: NaN or infinite")
            lines.append(tag("text", "×", why, x=left + at, y=_TOP + 8, class_="broken"))
    parts = [*_axes(x, y, left, width, height), *bands, *lines]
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

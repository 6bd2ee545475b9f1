"""Runs side by side: which are repeats of one experiment, and how the experiments differ."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from azsup.runs.secrets import command_text, mask_values
from azsup.runs.status import RunStatus
from azsup.series.series import Axis, Curve
from azsup.units import UNKNOWN, setting_text

_SPREAD_POINTS = 512


@dataclass(frozen=True)
class Experiment:
    """One run, or the runs of a group that differ only in `seed`."""

    label: str
    runs: tuple[RunStatus, ...]


def experiments(statuses: Sequence[RunStatus]) -> list[Experiment]:
    alike: dict[object, list[RunStatus]] = {}
    for status in statuses:
        # A trainer's settings count too, as `resume --set` may have changed one.
        facts = {key: setting_text(value) for key, value in status.spec.values().items()}
        facts = {k: v for k, v in (facts | status.spec.grid).items() if k not in ("seed", "device")}
        group = status.spec.group
        key = (group, *sorted(facts.items())) if group else status.name
        alike.setdefault(key, []).append(status)
    return [Experiment(_label(runs), tuple(runs)) for runs in alike.values()]


def _label(runs: Sequence[RunStatus]) -> str:
    if len(runs) == 1:
        return runs[0].name
    swept = [f"{key}={value}" for key, value in runs[0].spec.grid.items() if key != "seed"]
    return f"{' '.join(swept) or runs[0].spec.group} ({len(runs)} seeds)"


def differences(compared: Sequence[Experiment]) -> dict[str, list[str]]:
    """For each setting on which they do not all agree, each one's value."""
    tables = [[_facts(run) for run in experiment.runs] for experiment in compared]
    keys = dict.fromkeys(key for table in tables for facts in table for key in facts)
    columns = {
        key: [
            ",".join(dict.fromkeys(facts.get(key, UNKNOWN) for facts in table)) for table in tables
        ]
        for key in keys
    }
    return {key: values for key, values in columns.items() if len(set(values)) > 1}


def _facts(status: RunStatus) -> dict[str, str]:
    spec = status.spec
    facts = {"trainer": spec.trainer} if spec.trainer else {}
    if not spec.trainer and not status.spec.grid:
        facts["command"] = command_text(spec.command)
    settings = {key: setting_text(each.value) for key, each in status.settings.items()}
    return facts | mask_values(status.spec.grid | settings)


def metric_names(statuses: Sequence[RunStatus]) -> list[str]:
    """The main metrics, then those that the trainers plot, then the rest."""
    names = [main[0] for status in statuses if (main := status.main_metric)]
    for status in statuses:
        plotted = (name for plot in status.spec.display.plots for name in plot)
        names += [name for name in plotted if name in status.snapshot.metrics]
    names += [name for status in statuses for name in status.snapshot.metrics]
    return list(dict.fromkeys(names))


def spread(curves: Sequence[Curve], axis: Axis) -> Curve:
    """The mean of several runs, between their lowest and highest, wherever any has values."""
    if len(curves) == 1:
        return curves[0]
    lines = [line for curve in curves if (line := _final_line(curve, axis))[0]]
    broken = [place for curve in curves for place in curve.broken]
    if not lines:
        return Curve(broken=broken)
    first, last = min(xs[0] for xs, _ in lines), max(xs[-1] for xs, _ in lines)
    even = (first + (last - first) * at / _SPREAD_POINTS for at in range(_SPREAD_POINTS))
    places, lows, highs, means = [], [], [], []
    for x in sorted({*even, *(xs[-1] for xs, _ in lines)}):
        if values := [_between(xs, ys, x) for xs, ys in lines if xs[0] <= x <= xs[-1]]:
            places.append(x)
            lows.append(min(values))
            highs.append(max(values))
            means.append(sum(values) / len(values))
    lasts = [curve.last for curve in curves if curve.last is not None]
    return Curve(places, places, lows, highs, means, broken, sum(lasts) / len(lasts))


def _final_line(curve: Curve, axis: Axis) -> tuple[list[float], list[float]]:
    """Without what a later attempt did again."""
    xs: list[float] = []
    ys: list[float] = []
    for start, end in curve.stretches(axis):
        kept = bisect_left(xs, curve.along(axis)[start])
        xs[kept:], ys[kept:] = curve.along(axis)[start:end], curve.means[start:end]
    return xs, ys


def _between(xs: Sequence[float], ys: Sequence[float], x: float) -> float:
    at = bisect_left(xs, x)
    if xs[at] == x:
        return ys[at]
    return ys[at - 1] + (ys[at] - ys[at - 1]) * ((x - xs[at - 1]) / (xs[at] - xs[at - 1]))

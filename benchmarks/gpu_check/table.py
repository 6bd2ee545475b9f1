"""From the steps' outcomes to the lines of the table."""

import math
from collections.abc import Mapping, Sequence

from azsup.units import UNKNOWN, format_duration
from gpu_check.plan import SECTIONS, UTILISATION, Aim, Row
from gpu_check.runner import Outcome

_HEADS = "", "MEASURED", "BESIDE", "AIM", "RESULT", "NOTE"
_REMARKS = {UTILISATION: " (the programs that azsup replaces report 70 to 88%)"}


def lines(outcomes: Sequence[Outcome]) -> list[str]:
    values = {key: each.value for outcome in outcomes for key, each in outcome.readings.items()}
    rows = [
        (row.section, _cells(row, outcome, values))
        for outcome in outcomes
        for row in outcome.step.rows
    ]
    widths = [max(map(len, column)) for column in zip(_HEADS, *(c for _, c in rows), strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        return f"  {'  '.join(padded)}".rstrip()

    text = [line(_HEADS)] if rows else []
    for section in SECTIONS:
        if own := [line(cells) for name, cells in rows if name == section]:
            text += [section + _REMARKS.get(section, ""), *own]
    results = [cells[_HEADS.index("RESULT")] for _, cells in rows]
    return [*text, "", *_troubles(outcomes), _summary(outcomes, results)]


def _cells(row: Row, outcome: Outcome, values: Mapping[str, float | None]) -> tuple[str, ...]:
    reading = outcome.readings.get(row.key)
    value = reading.value if reading else None
    other = values.get(row.beside[0]) if row.beside else None
    ratio = value / other if value is not None and other else None
    if value is None and outcome.state != "done":
        result = outcome.state.upper()
    else:
        result = _result(row.aim, value, ratio) if row.aim else ""
    return (
        row.label,
        UNKNOWN if value is None else _number(value, row.unit) + row.unit,
        _comparison(row, ratio),
        row.aim.text if row.aim else "",
        result,
        reading.note if reading else "",
    )


def _number(value: float, unit: str) -> str:
    if unit == "%":
        return str(math.floor(value))  # Or 89.6 would read as 90, and "missed".
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _percent_fewer(ratio: float) -> int:
    return math.floor(round(100 * (1 - ratio), 6))


def _comparison(row: Row, ratio: float | None) -> str:
    if row.beside is None:
        return ""
    if ratio is None:
        return UNKNOWN
    if row.aim and row.aim.kind == "fewer":
        fewer = _percent_fewer(ratio)
        return f"{fewer}% fewer" if fewer >= 0 else f"{-fewer}% more"
    return f"{_number(ratio, '×')}× {row.beside[1]}"


def _result(aim: Aim, value: float | None, ratio: float | None) -> str:
    match aim.kind:
        case "measured" if value is not None:
            met = True
        case "at least" if value is not None:
            met = value >= aim.percent
        case "faster" if ratio is not None:
            met = ratio > 1
        case "fewer" if ratio is not None:
            met = _percent_fewer(ratio) >= aim.percent
        case _:
            return "unknown"
    return "met" if met else "missed"


def _troubles(outcomes: Sequence[Outcome]) -> list[str]:
    text = []
    for each in outcomes:
        if each.state not in ("done", "not run"):
            why = f". {each.why}" if each.why else ""
            text.append(f"{each.step.name} {each.state} after {each.seconds:.0f} s{why}")
            text.append(f"  log: {each.log}")
    return text


def _summary(outcomes: Sequence[Outcome], results: Sequence[str]) -> str:
    done = sum(outcome.state == "done" for outcome in outcomes)
    took = format_duration(sum(outcome.seconds for outcome in outcomes))
    aims = [
        f"{results.count(word)} {word}" for word in ("met", "missed", "unknown") if word in results
    ]
    return f"{done} of {len(outcomes)} steps done in {took}." + (
        f" Aims: {', '.join(aims)}." if aims else ""
    )

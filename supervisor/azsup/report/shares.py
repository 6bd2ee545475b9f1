"""Where each step's time and the whole run's go, as tables with bars."""

from collections.abc import Iterator

from azsup.insight.why import Explanation
from azsup.report.markup import Html, table, tag


def share_tables(explanation: Explanation) -> Iterator[Html]:
    tables = [
        tag("div", tag("h3", title), table([], map(_row, rows), numeric=(1, 2)))
        for title, rows in (
            ("Each step", explanation.step_rows()),
            ("The whole run", explanation.run_rows()),
        )
        if rows
    ]
    if tables:
        yield tag("div", *tables, class_="columns")


def _row(row: tuple[str, str, float]) -> list[str]:
    name, time, share = row
    drawn = tag("meter", value=f"{share:.3f}") if name != "total" else ""
    return [name, time, f"{share:.0%}", drawn]

import csv
import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from azsup.cli import options
from azsup.errors import UserError

if TYPE_CHECKING:
    from azsup.runs.folder import RunFolder

EXAMPLE = "azsup metrics my-run --csv > metrics.csv"


def command(
    run: options.RunOrNewest = None,
    as_json: Annotated[bool, typer.Option("--json", help="Every record, one a line.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Every record, a column a metric.")] = False,
) -> None:
    """Show each metric's latest, lowest and highest value, or export them all."""
    from azsup.launch.keepers import current_status
    from azsup.runs.catalog import find_run
    from azsup.runs.metrics import read_metrics, strict_json

    if as_json and as_csv:
        raise UserError("choose one of --json and --csv")
    folder = current_status(find_run(run)).folder
    if as_json:
        for record in read_metrics(folder):
            print(json.dumps(strict_json({"step": None, "time": None} | record)))
    elif as_csv:
        _write_csv(folder)
    else:
        _print_overview(folder)


def _write_csv(folder: "RunFolder") -> None:
    from azsup.runs.metrics import AXES, read_metrics
    from azsup.runs.text import inert

    names = dict.fromkeys(AXES)
    for record in read_metrics(folder):
        names.update(record)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    # A spreadsheet would run a name that starts like a formula.
    titles = (inert(name) for name in names)
    writer.writerow(f"'{name}" if name.lstrip()[:1] in tuple("=+-@") else name for name in titles)
    writer.writerows([record.get(name) for name in names] for record in read_metrics(folder))


def _print_overview(folder: "RunFolder") -> None:
    from azsup.cli.display import print_table, say
    from azsup.series.history import MOST_NAMES, History
    from azsup.units import format_number

    found = History.of_metrics(folder).read_all().series()
    rows = [
        [name, *map(format_number, (last, *series.extremes(), series.count))]
        for name, series in found.items()
        if (last := series.curve().last) is not None
    ]
    if not rows:
        say(f"{folder.name} has no metrics. Print them like loss=0.31, or call azsup.log")
        return
    print_table(rows, ["METRIC", "LATEST", "LOWEST", "HIGHEST", "POINTS"])
    if len(found) >= MOST_NAMES:
        say(f"These are the first {MOST_NAMES:,} metrics. --csv and --json give them all")

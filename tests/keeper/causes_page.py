"""The table in docs/causes.md. After changing a cause:  python -m tests.keeper.causes_page"""

import re
from pathlib import Path

from azsup.keeper.diagnosis.causes import KNOWN
from azsup.schedulers.queue.scheduler import DEPENDENCY
from azsup.schedulers.slurm.endings import ENDINGS

PAGE = Path(__file__).parents[2] / "docs" / "causes.md"
_AFTER = f"| `{DEPENDENCY.kind}` | {DEPENDENCY.message} | no | {DEPENDENCY.fix} |\n"


def _row(known):
    means = known.summary or re.sub(r":? \{line\}", "", known.message)
    retried = "yes, with less" if known.lowers else "yes" if known.retryable else "no"
    return f"| `{known.kind}` | {means} | {retried} | {known.fix} |\n"


def _slurm_row(ending):
    means = ending.message.replace("Slurm job {job}", "its Slurm job")
    return (
        f"| `{ending.kind}` | {means} | {'requeued' if ending.words else 'no'} | {ending.fix} |\n"
    )


def page():
    rows = sorted(
        [*map(_row, KNOWN), *map(_slurm_row, ENDINGS), _AFTER], key=lambda row: row.split("`")[1]
    )
    table = "| Kind | Means | Retried | What to do |\n|---|---|---|---|\n" + "".join(rows)
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: table, PAGE.read_text(), count=1)


if __name__ == "__main__":
    PAGE.write_text(page())

"""The table in docs/causes.md. After changing a cause:  python -m tests.keeper.causes_page"""

import re
from pathlib import Path

from azsup.keeper.diagnosis.causes import KNOWN

PAGE = Path(__file__).parents[2] / "docs" / "causes.md"


def _row(known):
    means = known.summary or re.sub(
        r":? \{line\}", "", known.message.replace("Slurm job", "its Slurm job")
    )
    retried = "yes, with less" if known.lowers else "yes" if known.retryable else "no"
    retried = "requeued" if known.slurm_words else retried
    return f"| `{known.kind}` | {means} | {retried} | {known.fix} |\n"


def page():
    rows = map(_row, sorted(KNOWN, key=lambda known: known.kind))
    table = "| Kind | Means | Retried | What to do |\n|---|---|---|---|\n" + "".join(rows)
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: table, PAGE.read_text(), count=1)


if __name__ == "__main__":
    PAGE.write_text(page())

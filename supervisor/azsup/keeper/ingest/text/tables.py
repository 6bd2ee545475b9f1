"""Tables: rows of numbers under a header, and boxes with a name and a number in each row. Pure."""

import re
from dataclasses import dataclass, field

from azsup.keeper.ingest.text.counters import Counter, read_count
from azsup.keeper.ingest.text.names import Kind, kind_of
from azsup.keeper.ingest.text.pairs import Pair, read_cell

_EPOCH = re.compile(r"(?i)epoch")
_STEP = re.compile(r"(?i)(\w+/)?((global_)?step|iter(ation)?|(total_?)(timesteps|envinteracts))")
_BOX_ROW = re.compile(
    r"[|│] (?P<indent> *+)(?P<name>[^|│]{1,80}+)[|│] *+(?P<value>[^|│]{0,200}+)[|│]$"
)
_COLUMN_GAP = re.compile(r" *[|│┃,] *| {2,}")
_TITLE = re.compile(r"[A-Za-z][\w/@().:%-]*(?<!:)( [\w/@()%-]+){0,2}")
_MOST_ROWS = 500


@dataclass
class Row:
    pairs: list[Pair] = field(default_factory=list)
    epoch: Counter | None = None
    step: Counter | None = None

    def add(self, name: str, cell: str) -> None:
        if _EPOCH.fullmatch(name) and (epoch := read_count("epoch", cell)):
            self.epoch = epoch
        elif _STEP.fullmatch(name) and (step := read_count("step", cell)):
            self.step = step
        elif pair := read_cell(name, cell):
            self.pairs.append(pair)


class Box:
    """Stable-Baselines3's kind. The whole box is one record."""

    def __init__(self) -> None:
        self._row, self._section = Row(), ""

    def take(self, line: str) -> bool:
        found = _BOX_ROW.match(line)
        if found is None:
            return False
        name, value = found["name"].strip(), found["value"].strip()
        if not name[:1].isalpha():
            return False
        if not value:
            self._section = name
        elif len(self._row.pairs) < _MOST_ROWS:
            self._row.add((self._section if found["indent"] else "") + name, value)
        return True

    def close(self) -> Row | None:
        if not self._row.pairs:
            return None
        row, self._row, self._section = self._row, Row(), ""
        return row


class Columns:
    """The latest header that names a metric, for the rows that fit it."""

    def __init__(self) -> None:
        self._titles: list[str] = []
        self._rows = 0

    def take_header(self, line: str) -> bool:
        if "=" in line or ": " in line:
            return False
        titles = _COLUMN_GAP.split(line.strip(" |│┃"))
        if len(titles) == 1 and re.match(r"(?i)(epoch|step|iter)\w* ", titles[0]):
            titles = titles[0].split()
            titles = titles if all(title[0].isalpha() for title in titles) else []
        if not 1 < len(titles) < 100 or not all(map(_TITLE.fullmatch, titles)):
            return False
        if any(re.search(r" \d", title) for title in titles):
            return False
        if Kind.RESULT not in map(kind_of, titles):
            return False
        # A group of columns may share one pair of brackets: `Box(P  R  mAP50)`.
        self._titles = [_unbracketed(title) for title in titles]
        self._rows = 0
        return True

    def row(self, line: str) -> Row | None:
        cells = re.split(r"[\s|│,]+", line.strip(" |│")) if self._titles else []
        if not cells or len(cells) != len(self._titles):
            return None
        if not all(re.match(r"(?i)[-+.]?\d|nan|inf|-$", cell) for cell in cells[1:]):
            return None
        self._rows += 1
        # Of rows with a label, such as one for each class, the first is the summary.
        if not cells[0][:1].isdecimal() and self._rows > 1:
            return Row()
        row = Row()
        for title, cell in zip(self._titles, cells, strict=True):
            row.add(title, cell)
        return row


def _unbracketed(title: str) -> str:
    return title if title.count("(") == title.count(")") else title.replace("(", "_").strip(")")

"""What counts a run's work in a line: progress bars, steps and epochs. Pure.

Each function returns the line without what it has read.
"""

import re
from dataclasses import dataclass

from azsup.keeper.ingest.text.pairs import to_number

_COUNT = r"(?>[1-9]\d{0,2}(?:,\d{3}){1,3}(?!\d)|\d{1,4}\.\d{1,3}[kKMG]|\d{1,12}[kKMG]?)"
_OF = rf"(?P<done>{_COUNT})(?: ?(?:/|of) *(?P<total>{_COUNT}))?(?!\w|[.,]\d)"
_BETWEEN = r"""(?P<split>\(\w+\))?['"]?[ :=#\['"]{1,16}"""
_NOT_A_POSITION = r"(?<!per )(?<!best )(?<!max )(?<!start )(?<!every )"
_EPOCH = re.compile(
    rf"(?i)(?<![\w/-]){_NOT_A_POSITION}(?P<name>epoch|episode|round){_BETWEEN}{_OF}"
)
# The surest first. A later kind on the same line is an ordinary number.
_STEPS = [
    re.compile(rf"(?i)(?<![\w.-]){_NOT_A_POSITION}(?P<name>{names}){_BETWEEN}{_OF}")
    for names in (
        r"global[_ ]step|num_updates|(?:total|num)_timesteps",
        r"(?<!/)step|train[_/]step",
        r"(?<!/)(?:iter|iteration|itr)",
        r"(?<!/)(?:batch|update)",
    )
]
_MAY_HAVE_STEP = re.compile(r"(?i)step|ite?r|batch|update")
# `[0/5][50/900]`, `[2][100/150]`, `[1,  2000]`, and timm's `Train: 0 [50/900]`.
_UNNAMED_EPOCH = re.compile(
    rf"(?:\[ *|(?<=Train: ) *){_OF}(?:\] ?(?=\[ *\d+ ?/)|(?<!/) (?=\[ *\d+/)|,(?= +\d+\]))"
)
_UNNAMED = re.compile(
    rf"(?:[\[|;]|^|(?<=;:)) *(?P<done>{_COUNT}) ?/ *(?P<total>{_COUNT})(?![\w/:]|\.\d)( batches)?"
    r"|(?<=;) +(?P<batch>\d{1,12})\]"
)
_ROUND = re.compile(r"\[(?P<done>\d{1,12})\]\s|(?P<bare>\d{1,12}): {2,}")  # Of boosting.

_AMOUNT = r"(?>\d{1,15}(?:\.\d{1,3})?[kMG]?)"
_TQDM = re.compile(
    rf"(?:\d{{1,3}}%\|[^|]{{0,400}}\||\d{{1,3}}%|(?<![^\s:])\|[^|]{{0,400}}\||(?<!\S)) *"
    rf"(?P<done>{_AMOUNT})(?:/(?P<total>{_AMOUNT}|\?)| ?[a-zA-Z]{{1,12}}) "
    r"\[(?P<elapsed>\d[\d:]{3,11})(?:<(?P<left>[\d:]{4,12}(?=[,\]])|\?)?|(?=,))"
    r"(?:[^,\]]{0,12}, *[\d.?]* ?[\w/]{0,30})?"
)
_KERAS = re.compile(
    rf" *(?P<done>{_AMOUNT})/(?P<total>{_AMOUNT}|Unknown) (?:\[[=>.]+\]|━+|(?=-? ?\d+s\b))"
)
_LINE_BAR = re.compile(
    rf"(?:\d+% )?(?<![━─╸╺])[━─╸╺]{{5,}}+ +(?P<done>{_AMOUNT})/(?P<total>{_AMOUNT})"
)


@dataclass(frozen=True)
class Counter:
    label: str  # Empty for one that has no name, such as `[100/150]`.
    done: float
    total: float | None = None
    is_bar: bool = False
    elapsed_s: float | None = None
    left_s: float | None = None

    @property
    def is_step(self) -> bool:
        """Whether the program itself calls it a step, an iteration or the like."""
        return bool(self.label) and not self.is_bar


def take_bar(line: str) -> tuple[Counter | None, str, str]:
    """A progress bar's count, with the text before the bar and after it."""
    times: tuple[float | None, float | None] = None, None
    if "[" in line and (found := _TQDM.search(line)):
        before, after = line[: found.start()], line[found.end() :]
        # Cut at the terminal's width, perhaps in a number.
        if after.count("]") <= after.count("["):
            after = after.rpartition(",")[0]
        left = found["left"]
        times = _seconds(found["elapsed"]), _seconds(left) if left not in (None, "?") else None
    elif found := _KERAS.match(line) or (None if line.isascii() else _LINE_BAR.search(line)):
        before, after = line[: found.start()], line[found.end() :]
    else:
        return None, line, ""
    total = to_number(found["total"]) if (found["total"] or "?")[0].isdecimal() else None
    before = before.rstrip(": ")
    label = re.split(r"[^a-zA-Z ]", before.strip(), maxsplit=1)[0].strip()[:40]
    return Counter(label, to_number(found["done"]), total, True, *times), before, after


def take_epoch(line: str) -> tuple[Counter | None, str]:
    if found := _EPOCH.search(line):
        return _counter(found, found["name"].lower()), _without(found)
    if "[" in line and (found := _UNNAMED_EPOCH.search(line)):
        return _counter(found, "epoch"), _without(found)
    return None, line


def take_step(line: str) -> tuple[Counter | None, str]:
    for pattern in _STEPS if _MAY_HAVE_STEP.search(line) else ():
        if found := pattern.search(line):
            name = found["name"].lower()
            return _counter(found, "" if name == "batch" else name), _without(found)
    if found := _ROUND.match(line):
        return Counter("round", int(found["done"] or found["bare"])), _without(found)
    if found := _UNNAMED.search(line):
        counter = Counter("", int(found["batch"])) if found["batch"] else _counter(found, "")
        return counter, _without(found)
    return None, line


def read_count(label: str, cell: str) -> Counter | None:
    found = re.fullmatch(_OF, cell)
    return _counter(found, label) if found else None


def _counter(found: re.Match[str], label: str) -> Counter:
    return Counter(
        label, to_number(found["done"]), (found["total"] and to_number(found["total"])) or None
    )


def _without(found: re.Match[str]) -> str:
    split = found.groupdict().get("split") or ""  # As in `Epoch(val)`.
    return f"{found.string[: found.start()]};{split}{found.string[found.end() :]}"


def _seconds(text: str) -> float:
    return sum(float(part or 0) * 60**place for place, part in enumerate(text.split(":")[::-1][:3]))

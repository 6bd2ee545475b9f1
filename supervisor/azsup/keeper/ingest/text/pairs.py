"""Names with their numbers in a line: `loss=0.3`, `grad norm: 1.2`, `| ppl 56 |`. Pure."""

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from azsup.keeper.ingest.text.names import SPLITS, Kind, in_split, kind_of, split_name

_DIGITS = r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!\d)|(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_UNITS = r"[mµun]?s|secs?|seconds|min|[mh]|[KMGT]i?B|[kKMG]"
_VALUE = rf"(?P<number>[-+]?(?>{_DIGITS}|(?<!of )(?i:nan|inf(?:inity)?)))(?P<unit>{_UNITS})?"
# Not part of a name (`top-1`, `mAP@0.5:0.95`), a version, a date or a decimal comma.
_NUMBER = re.compile(rf"(?<![\w.@/-])(?<!\.\d:)(?<!\.\d\d:){_VALUE}(?!\w|[-.,:]\d)")
_CELL = re.compile(rf"{_VALUE}%?")
_NAME_WORD = r"[A-Za-z_][\w/@.%+-]*(?:'s)?(?:\([\w/%()]*\))?"
_BEFORE = re.compile(
    rf"""(?<![\w/@.%+-])(?P<words>{_NAME_WORD}(?:\ (?:{_NAME_WORD}|\([\w/%]+\))){{0,7}})
    (?P<sign>['"]?\ *[=:]\s*|\ +)
    (?P<opening>(?:[\w.]+\()?\[*\ *|['"]|\()$""",
    re.X,
)
_PROSE = re.compile(
    r"(?i)is|are|was|were|be|will|has|have|got|took|with|from|to|at|for|the|an?|and|in|on|by|after"
    r"|using|than|about|reached|found|not|new|current"
)
_MODIFIER = re.compile(rf"(?i){SPLITS}|best|min|max|\w+'s")
_SPLIT = re.compile(rf"(?i)(?<![\w/.-])({SPLITS})(?![\w/.-]|: n/a)")
_UNIT_AFTER = re.compile(rf"%| ?(?:{_UNITS}|\w*/(?:s|sec|it|step|batch))(?![\w/]| *[=:])")
_RATIO_AFTER = re.compile(r" ?/ ?\d")
_WORD = re.compile(r"[^\W\d]{2,}\w*")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_LONGEST_GAP = 160


class Pair(NamedTuple):
    name: str
    value: float
    kind: Kind
    has_sign: bool  # `=` or `:`, or a field of its own between bars, and not just a space.


@dataclass
class Pairs:
    found: list[Pair] = field(default_factory=list)
    other_words: int = 0
    other_numbers: int = 0
    is_prose: bool = False
    split: str | None = None  # One that heads the line, as in `Test: loss 0.3`.


class _Gap(NamedTuple):
    """The text between two numbers."""

    name: str = ""
    kind: Kind = Kind.NEITHER
    has_sign: bool = False
    is_list: bool = False
    heading: str | None = None  # A split that stands apart from the name.
    own_split: str | None = None  # One that is the name's first word.
    other_words: int = 0
    is_prose: bool = False


def read_pairs(line: str) -> Pairs:
    pairs, end = Pairs(), 0
    heading = own_split = None
    for number in _NUMBER.finditer(line):
        if number.start() < end:
            continue
        gap, end = (
            _read_gap(line[max(end, number.start() - _LONGEST_GAP) : number.start()]),
            number.end(),
        )
        pairs.other_words += gap.other_words
        pairs.is_prose |= gap.is_prose
        if gap.heading:
            heading, own_split = gap.heading, None
            pairs.split = pairs.split if pairs.found else heading
        own_split = gap.own_split or own_split
        is_one = not _RATIO_AFTER.match(line, end) and (
            not gap.is_list or line[end : end + 2].lstrip(". ").startswith(("]", ")"))
        )
        if unit := _UNIT_AFTER.match(line, end):
            end = unit.end()
        if gap.kind is Kind.NEITHER or not is_one:
            pairs.other_numbers += 1
            continue
        name, value = _with_unit(gap.name, number)
        # In "train loss 0.3, acc 0.9" both are train's, but in "train: loss=0.3" it is the loss.
        if own_split and gap.kind is Kind.RESULT:
            name = in_split(name, own_split)
        elif heading and not own_split and not heading.startswith("train"):
            name = in_split(name, heading)
        pairs.found.append(Pair(name, value, gap.kind, gap.has_sign))
    rest = _describe(line[end : end + _LONGEST_GAP])
    pairs.other_words += rest.other_words
    pairs.is_prose |= rest.is_prose
    pairs.split = pairs.split or (None if pairs.found else rest.heading)
    return pairs


def read_cell(name: str, text: str) -> Pair | None:
    """A table's cell under its name."""
    number = _CELL.fullmatch(text)
    if number is None or (kind := kind_of(name)) is Kind.NEITHER:
        return None
    return Pair(*_with_unit(name.lower().replace(" ", "_"), number), kind, True)


def to_number(text: str) -> float:
    if text[-1] in _SCALES:
        scaled = to_number(text[:-1]) * _SCALES[text[-1]]
        return round(scaled) if abs(scaled) < 1e15 else scaled
    digits = text.replace(",", "")
    return int(digits) if digits.lstrip("+-").isdecimal() and len(digits) < 16 else float(digits)


def _with_unit(name: str, number: re.Match[str]) -> tuple[str, float]:
    """`3K` is 3000. Any other unit joins the name, since a program may change it as it goes."""
    unit = number["unit"]
    if unit in _SCALES and "mem" not in name and number["number"][-1].isdecimal():
        return name, to_number(number[0].rstrip("%"))
    return f"{name}_{unit.lower()}" if unit else name, to_number(number["number"])


@functools.lru_cache(maxsize=2048)
def _read_gap(text: str) -> _Gap:
    found = _BEFORE.search(text)
    if found is None:
        return _describe(text)
    sign, opening, words = found["sign"], found["opening"], found["words"].split(" ")
    has_sign = bool(sign.strip())
    if not has_sign and opening.strip() and not opening[0].isalpha():
        return _describe(text)
    # In `mode=train loss: 0.3` the first word is a value.
    first = 1 if len(words) > 1 and re.search(r"\w=$", text[: found.start()]) else 0
    first = max([first, *(at + 1 for at, word in enumerate(words) if _PROSE.fullmatch(word))])
    if sign == "=" or re.search(r"[_/]", words[-1]):  # Such a name is whole in itself.
        begins = len(words) - 1
        while begins > first and _MODIFIER.fullmatch(words[begins - 1]):
            begins -= 1
        first = max(first, begins)
    named, others = words[first:], " ".join([text[: found.start()], *words[:first]])
    if not named or (len(named) == 1 and not has_sign and _SPLIT.fullmatch(named[0])):
        return _describe(text)
    split = split_name(named[0]) if len(named) > 1 and _SPLIT.fullmatch(named[0]) else None
    name = "_".join(named[1:] if split else named)
    return _describe(others)._replace(
        name=f"{split}_{name}".lower() if split else name.lower(),
        kind=kind_of(name),
        has_sign=has_sign or (not first and others.rstrip().endswith("|")),
        is_list="[" in opening or opening == "(",
        own_split=split,
    )


@functools.lru_cache(maxsize=512)
def _describe(text: str) -> _Gap:
    splits = _SPLIT.findall(text)
    # A name whose value is no number, as in `eta: --` or `"tag": "a"`, is no stray word.
    words = _WORD.findall(re.sub(r"""\w+['"]?(=\w+|: *(['"]\w*['"]|~))""", "", text))
    return _Gap(
        heading=split_name(splits[-1]) if splits else None,
        other_words=max(0, len(words) - len(splits)),
        is_prose=any(map(_PROSE.fullmatch, words)),
    )

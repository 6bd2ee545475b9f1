"""A command's flags and `key=value` words, as far as they can be told without its parser."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_ASSIGNMENT = re.compile(r"([+~]{0,2}[A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_SCRIPTS = (".py", ".sh")


@dataclass(frozen=True)
class Argument:
    name: str  # Without its dashes, and with _ for -.
    values: list[str]
    start: int  # Its words' place in the command.
    end: int


def script_place(command: Sequence[str]) -> int:
    """Where the program is named. What comes before it belongs to Python or to a launcher."""
    for place, word in enumerate(command):
        after_option = place > 0 and command[place - 1] in ("-m", "--module", "-c")
        if word.endswith(_SCRIPTS) and not word.startswith("-"):
            return place
        if after_option and not word.startswith(("torch.distributed.", "accelerate.")):
            return place
    return 0


def script_name(command: Sequence[str]) -> str:
    place = script_place(command)
    is_code = place > 0 and command[place - 1] == "-c"
    return os.path.basename(command[0 if is_code else place]) if command else ""


def arguments(words: Sequence[str], start: int = 0) -> Iterator[Argument]:
    """`--lr 0.1`, `--lr=0.1`, `--amp`, `--sizes 1 2` and `optim.lr=0.1`, from `start` on."""
    at = start
    while at < len(words) and words[at] != "--":
        first, found = at, _FLAG.fullmatch(words[at]) or _ASSIGNMENT.fullmatch(words[at])
        at += 1
        if found is None:
            continue
        while found[2] is None and at < len(words) and _is_value(words[at], words[first + 1 : at]):
            at += 1
        values = list(words[first + 1 : at]) if found[2] is None else [found[2]]
        yield Argument(found[1].lstrip("-+~").replace("-", "_"), values, first, at)


def _is_value(word: str, before: Sequence[str]) -> bool:
    """Only numbers are taken for a list: in `--lr 0.1 data`, the last is positional."""
    if _NUMBER.fullmatch(word):
        return not before or bool(_NUMBER.fullmatch(before[-1]))
    return not before and not _FLAG.fullmatch(word) and word != "--"


def as_parameters(command: Sequence[str]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for each in arguments(command, script_place(command) + 1):
        values = [typed(word) for word in each.values] or [True]
        parameters[each.name] = values if len(values) > 1 else values[0]
    return parameters


def typed(word: str) -> Any:
    if _NUMBER.fullmatch(word):
        return int(word) if word.lstrip("+-").isdecimal() else float(word)
    return {"true": True, "false": False}.get(word.lower(), word)


def without_parameters(command: Sequence[str]) -> list[str]:
    """The program, its launcher and its positional arguments."""
    found = arguments(command, script_place(command) + 1)
    taken = {place for each in found for place in range(each.start, each.end)}
    return [word for place, word in enumerate(command) if place not in taken]


def with_replacements(command: Sequence[str], changes: Sequence[str]) -> list[str]:
    """Each flag or `key=value` of `changes` takes the place of its namesakes, or is added."""
    script = script_place(command)
    scopes = [*arguments(command, script + 1)], [*arguments(command[:script], 1)]
    slots, added = [[word] for word in command], list[str]()
    replaced: dict[str, int] = {}
    for name, words in _groups(changes):
        namesakes = ([each for each in scope if each.name == name] for scope in scopes)
        old = next(filter(None, namesakes), [])
        if name in replaced:  # Given twice, as for `action="append"`.
            slots[replaced[name]] += words
        elif not old:
            added += words
        elif len(words) > 1 or "=" in words[0]:  # A switch that is already there stays.
            for each in old:
                end = _list_end(command, each.end) if len(words) > 2 else each.end
                slots[each.start : end] = [[] for _ in range(each.start, end)]
            replaced[name] = old[0].start
            # Hydra's +key=value must keep its plus.
            marks = re.match(r"\+*", command[old[0].start]) if words[0][0].isalpha() else None
            slots[old[0].start] = [(marks[0] if marks else "") + words[0], *words[1:]]
    end = next((at for at in range(script + 1, len(command)) if command[at] == "--"), len(command))
    return [word for slot in [*slots[:end], added, *slots[end:]] for word in slot]


def _groups(words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each argument's name and words. Words that belong to none have no name."""
    at = 0
    for each in arguments(words):
        if each.start > at:
            yield "", list(words[at : each.start])
        at = _list_end(words, each.end) if each.end - each.start > 1 else each.end
        yield each.name, list(words[each.start : at])
    if at < len(words):
        yield "", list(words[at:])


def _list_end(words: Sequence[str], at: int) -> int:
    while at < len(words) and not (words[at].startswith("-") or _ASSIGNMENT.fullmatch(words[at])):
        at += 1
    return at

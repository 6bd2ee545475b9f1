"""A RULE: `NAME OP NUMBER` or `NAME plateau N`. It is parsed, never evaluated as code."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from azsup.errors import UserError
from azsup.runs.extremes import Extreme

_LONGEST_RULE = 300
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"([^<>=!]+)({'|'.join(_OPERATORS)})([^<>=!]+)")
_PLATEAU = re.compile(r"([^<>=!]+?)\s+plateau\s+(\S+)", re.IGNORECASE)
_FORMS = "Write it like 'val_loss<0.1', 'lr>=1e-3' or 'val_loss plateau 5', in quotes"


@dataclass(frozen=True)
class Comparison:
    name: str
    operator: str
    operand: float | str  # Text only with = and !=, where the caller allows it.

    def holds(self, value: object) -> bool:
        """Never for a value that is unknown or NaN."""
        compare = _OPERATORS[self.operator]
        if value is None:
            return False
        if isinstance(self.operand, str):
            return compare(str(value).lower(), self.operand.lower())
        number = _number(value)
        return number is not None and compare(number, self.operand)

    def __str__(self) -> str:
        operand = self.operand if isinstance(self.operand, str) else f"{self.operand:.12g}"
        return f"{self.name}{self.operator}{operand}"


@dataclass(frozen=True)
class Plateau:
    name: str
    count: int

    def holds(self, best: Extreme | None) -> bool:
        """Whether the last `count` values have all failed to beat the best."""
        return best is not None and best.age >= self.count

    def __str__(self) -> str:
        return f"{self.name} plateau {self.count}"


Rule = Comparison | Plateau


def parse_rule(text: str, *, allow_text: bool = False) -> Rule:
    """With `allow_text`, `optimizer=adam` is a rule too."""
    if len(text) > _LONGEST_RULE:
        raise UserError(f"a rule may have {_LONGEST_RULE} characters at most. {_FORMS}")
    text = text.strip()
    if found := _PLATEAU.fullmatch(text):
        if not found[2].isdecimal() or int(found[2]) < 1:
            raise UserError(f'rule "{text}": plateau takes a count of values, 1 or more')
        return Plateau(found[1], int(found[2]))
    if not (found := _COMPARISON.fullmatch(text)):
        raise UserError(f'"{text}" is not a rule. {_FORMS}')
    name, sign, operand = (part.strip() for part in found.groups())
    if (number := _number(operand)) is not None:
        return Comparison(name, sign, number)
    if allow_text and sign in ("=", "==", "!="):
        return Comparison(name, sign, operand)
    raise UserError(f'rule "{text}": "{operand}" is not a number. {_FORMS}')


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else number

"""`--search KEY=DISTRIBUTION`, read as people type it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from azsup.errors import UserError, did_you_mean
from azsup.runs.placeholders import OWN
from azsup.sweeps.grids import split_values

_FORMS = {
    "loguniform": "loguniform(LOW,HIGH)",
    "uniform": "uniform(LOW,HIGH)",
    "int": "int(LOW,HIGH) or int(LOW,HIGH,STEP)",
    "choice": "choice(A,B,C)",
}
_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.S)
_LARGEST = 1e15  # Optuna keeps every value as a float.
_RESOLUTION = 1e-3  # Of a range: a drawn number is rounded by less than this.


@dataclass(frozen=True)
class Real:
    low: float
    high: float
    log: bool

    @property
    def samples(self) -> Sequence[str]:
        """Values to check before a search starts: the ends, and one that is not whole."""
        return repr(self.low), repr(self.low + (self.high - self.low) / math.pi), repr(self.high)

    def text(self, value: float) -> str:
        """With as few digits as will do, so that a command is easy to read and to type again."""

        def scale(number: float) -> float:
            return math.log(number) if self.log else number

        allowed = _RESOLUTION * (scale(self.high) - scale(self.low))
        for digits in range(3, 18):
            short = float(f"{value:.{digits}g}")
            if self.low <= short <= self.high and abs(scale(short) - scale(value)) <= allowed:
                return repr(short)
        return repr(value)


@dataclass(frozen=True)
class Whole:
    values: range

    @property
    def samples(self) -> Sequence[str]:
        return str(self.values[0]), str(self.values[-1])


@dataclass(frozen=True)
class Choice:
    values: tuple[str, ...]

    @property
    def samples(self) -> Sequence[str]:
        return self.values


Distribution = Real | Whole | Choice
Space = dict[str, Distribution]


def typed_space(options: Sequence[str]) -> dict[str, str]:
    """Each key's distribution, still as text."""
    space: dict[str, str] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        if not key or not text:
            raise UserError(
                f'--search "{option[:80]}" is not KEY=DISTRIBUTION. '
                "Write it like 'lr=loguniform(1e-5,1e-2)'"
            )
        if key in space:
            raise UserError(f"--search names {key} twice. Give each key once")
        if key in OWN:
            raise UserError(f"{{{key}}} is each run's own {key}. Give the parameter another key")
        space[key] = text
    return space


def parse_space(typed: Mapping[str, str]) -> Space:
    return {key: _distribution(key, text) for key, text in typed.items()}


def size_of(space: Space) -> float:
    """How many points it has."""
    return math.prod(math.inf if isinstance(d, Real) else len(d.values) for d in space.values())


def _distribution(key: str, text: str) -> Distribution:
    option = f'--search "{key}={text[:80]}"'
    if (call := _CALL.fullmatch(text)) is None:
        fix = f"Write one of {', '.join(_FORMS.values())}, and put the option in single quotes"
        if "," in text and "(" not in text:
            fix = f"To choose among values, write '{key}=choice({text[:80]})'"
        raise UserError(f"{option} has no distribution. {fix}")
    if (kind := call[1].lower()) not in _FORMS:
        known = f"There are {', '.join(_FORMS)}"
        raise UserError(f"{option}: unknown distribution.{did_you_mean(kind, _FORMS)} {known}")
    values = split_values(call[2], option)
    if kind == "choice":
        if not values or len(set(values)) < len(values):
            raise UserError(f"{option} has an empty or a repeated value. Give each once")
        return Choice(tuple(values))
    try:
        low, high, *steps = map(float, values or ())
    except ValueError:
        raise UserError(f"{option} needs numbers. Write it as {_FORMS[kind]}") from None
    if len(steps) > (kind == "int"):
        raise UserError(f"{option} has too many numbers. Write it as {_FORMS[kind]}")
    if not all(abs(number) < _LARGEST for number in (low, high, *steps)):
        raise UserError(f"{option}: each number must lie between {-_LARGEST:g} and {_LARGEST:g}")
    if low >= high:
        raise UserError(f"{option}: LOW must be less than HIGH. Write it as {_FORMS[kind]}")
    if kind == "int":
        step = steps[0] if steps else 1
        if low % 1 or high % 1 or step % 1 or step < 1:
            raise UserError(
                f"{option} needs whole numbers, and a STEP of 1 or more. Or use uniform"
            )
        return Whole(range(int(low), int(high) + 1, int(step)))
    if kind == "loguniform" and low <= 0:
        fix = "Give the ends themselves, not their logarithms, as in loguniform(1e-5,1e-2)"
        raise UserError(f"{option}: LOW must be more than 0. {fix}")
    return Real(low, high, log=kind == "loguniform")

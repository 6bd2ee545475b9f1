"""Sentence pairs from users' files, and an account of those that were skipped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from azsup.trainer import UserError
from azsup_trainers.transformer.data.records import Row, read_rows
from azsup_trainers.transformer.data.text import aligned_lines, tidy

_PLACES_NAMED = 5
_ROWS_TO_FIND_A_PAIR_IN = 10_000


class Pair(NamedTuple):
    place: str
    source: str
    target: str


@dataclass
class Skips:
    counts: dict[str, int] = field(default_factory=dict)
    first_places: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, place: str) -> None:
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if self.counts[reason] <= _PLACES_NAMED:
            self.first_places.setdefault(reason, []).append(place)

    def __str__(self) -> str:
        parts = []
        for reason, count in self.counts.items():
            more = ", ..." if count > _PLACES_NAMED else ""
            parts.append(f"{count:,} {reason} ({', '.join(self.first_places[reason])}{more})")
        return f"skipped {', '.join(parts)}" if parts else "none skipped"


@dataclass(frozen=True)
class PairFiles:
    """Two aligned files, or without `target` one that holds both sides."""

    source: Path
    target: Path | None = None
    fields: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [self.source, self.target] if self.target else [self.source]

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths))

    def read(self, skips: Skips) -> Iterator[Pair]:
        for path in self.paths:
            if path.exists() and not path.is_file():
                raise UserError(f"{path} is not a regular file. Name a file that can be read twice")
        found = False
        for count, (place, sides) in enumerate(self._rows()):
            if not found and count == _ROWS_TO_FIND_A_PAIR_IN:
                break
            if sides is None:
                skips.add("malformed", place)
            elif (source := tidy(sides[0])) and (target := tidy(sides[1])):
                found = True
                yield Pair(place, source, target)
            else:
                skips.add("with an empty side", place)
        if not found:
            raise UserError(
                f"no sentence pairs in {self}: {skips if skips.counts else 'nothing is there'}. "
                "Give two aligned text files, or one TSV, JSON Lines or JSON file of pairs"
            )

    def _rows(self) -> Iterator[Row]:
        if self.target is None:
            return read_rows(self.source, self.fields)
        lines = enumerate(aligned_lines(self.source, self.target), 1)
        return ((f"line {number}", sides) for number, sides in lines)

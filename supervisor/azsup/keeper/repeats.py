"""Telling output that says something new from output that only repeats itself. Pure."""

import re

from azsup.runs.text import Lines, inert

_NUMBER = r"\d+(?:\.\d+)?"
_CLOCK = re.compile(
    r"\d{1,4}:\d\d(?::\d\d)?(?:[.,:]\d+)?"  # A time of day, or a bar's elapsed time.
    r"|(?<![\d.])1[5-9]\d{8}(?:\d{3}|\.\d+)?(?!\d)"  # Unix time.
    r"|^\[ *\d+\.\d+\]"  # Seconds since the start, as the kernel's log has them.
    r"|[\u2800-\u28ff]|(?<!\S)[|/\\-](?!\S)"  # A spinner.
)
_DURATION = re.compile(
    rf"(?i)(?<![\w.])(?:\d+[hm] ?)*{_NUMBER} ?(?:ms|s|secs?|seconds?|mins?|minutes?|h|hours?)\b"
    rf"|\b(?:elapsed|uptime|waited|time|eta)\w*[:= ]+{_NUMBER}"
)
_WAITING = re.compile(r"(?i)retry|wait|sleep")
_COUNTED = re.compile(r"\d/\d|\d%|\d\w* \[")
_RATE = re.compile(rf"(?:{_NUMBER}|\?) ?(?:\w*/s(?:ec)?\b|m?s/\w+)")
_DIGITS = re.compile(r"\d+")
_MOST_REMEMBERED = 4096
_MOST_NEW_AT_ONCE = 128
_MOVES_OF_A_COUNTER = 3


class Repeats:
    """A line is a repeat if it has been printed before, and nothing new has happened since.

    So the bar of an evaluation is new after each epoch, and a cycle of warnings soon is not.
    Clocks in a line do not make it new.
    """

    def __init__(self) -> None:
        self._lines, self._unfinished = Lines(every_drawing=True), ""
        self._news = 0
        # By a line's hash: `_news` when it was last printed, and the first duration in it.
        self._seen: dict[int, tuple[int, list[float]]] = {}
        self._moves: dict[int, int] = {}
        self.counts = False  # Some line keeps coming back with other numbers, as a step's does.

    def note_progress(self) -> None:
        self._news += 1

    def skip(self) -> None:
        """Output has been passed over."""
        self._lines = Lines(every_drawing=True)

    def has_news(self, data: bytes) -> bool:
        lines = self._lines.feed(data)
        # A bar is drawn with no newline, and a row of dots only grows.
        if self._unfinished in lines:
            lines.remove(self._unfinished)
        self._unfinished = self._lines.unfinished
        found, enough = False, self._news + _MOST_NEW_AT_ONCE
        for line in dict.fromkeys([*lines, self._unfinished]):
            found |= self._is_new(inert(line).strip())
            if self._news >= enough:
                break
        return found

    def _is_new(self, line: str) -> bool:
        if not line:
            return False
        line = _CLOCK.sub("", line)
        if _COUNTED.search(line):  # The rate of a bar that stands still keeps falling.
            line = _RATE.sub("", line)
        first = None if _WAITING.search(line) else _DURATION.search(line)
        duration = [float(part) for part in re.findall(_NUMBER, first[0])] if first else []
        line = " ".join(_DURATION.sub("", line).split())
        key = hash(line)
        before = self._seen.pop(key, None)
        if before is None:
            self._news += 1
            self._watch_counters(line)
        self._seen[key] = (self._news, duration)
        if len(self._seen) > _MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        # Time spent waiting only grows. One that falls, as in "batch took 0.31 s", was measured.
        return before is None or before[0] < self._news or duration < before[1]

    def _watch_counters(self, line: str) -> None:
        if not self.counts and len(self._moves) < _MOST_REMEMBERED:
            shape = hash(_DIGITS.sub("", line))
            self._moves[shape] = self._moves.get(shape, -1) + 1
            self.counts = self._moves[shape] >= _MOVES_OF_A_COUNTER

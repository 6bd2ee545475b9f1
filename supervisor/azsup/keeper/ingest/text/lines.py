"""Which numbers in a program's output are metrics. Pure.

A wrong number is worse than none. So a line counts only if it names a result such as a loss, or
stands beside a step, or is nothing but numbers that change from one such line to the next.
"""

import re
from dataclasses import dataclass, field

from azsup.keeper.ingest.text import counters
from azsup.keeper.ingest.text.counters import Counter
from azsup.keeper.ingest.text.names import Kind, is_learning_rate
from azsup.keeper.ingest.text.pairs import Pair, Pairs, read_cell, read_pairs
from azsup.keeper.ingest.text.settings import Dump
from azsup.keeper.ingest.text.tables import Box, Columns, Row

_RANK = re.compile(r"(?i)\[(?:rank|default)[ :=]{0,2}(\d{1,6})\]:? ?|^rank[ =](\d{1,6})\b[:,]? ?")
_LOG_PREFIX = re.compile(
    r"\(\w* ?pid=\d+[^()]{0,40}\) |I\d{4} [\d:.]+ +\d+ \S+\] "
    r"|[^=]{0,80}?\b(?:INFO|DEBUG)\b(?::[\w.]+:|[\]:]| +[-|])? ?(?:\[?\S+\.py:[\w:]+\]? )?"
)
# Times, source lines, paths and addresses, whose numbers are nobody's metric.
_NOT_NUMBERS = re.compile(
    r"(?<![\w.:])(?:\d{2,4}[-/]\d\d(?:[-/]\d{2,4})?[ T_])?"
    r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?(?![\d.])"
    r"|(?<![^\s'\"(\[])(?:[.~]{0,2}/|[a-z0-9]{2,8}://)\w[^\s,'\"]*"
    r"|(?<![^\s'\"(\[])[^\s'\"(\[]{1,200}"
    r"\.(?:py|cc|cpp|cu|ckpt|pth?|h5|keras|safetensors|bin|json)\b(?::\d+)?"
)
_QUALIFIED = re.compile(r".{0,60}\((\w+)\) @(\[[^\]]{1,80}\]) = (\S+)$")  # COCO's summary.
_RAISED = re.compile(r"Traceback \(most|terminate called|^\S*[a-z](Error|Exception)(:|$)")
_FRAME = re.compile(r' *File "|[│╭╰]')
_COMPLAINT = re.compile(r"WARN|ERROR|CRITICAL|FATAL|Warning[:\]]|^\[?[WEF]\d{3,4} |^wandb:")
_CALL = re.compile(r"[A-Za-z]\(\w+=")
_HAS_NUMBER = re.compile(r"(?i)\d|nan|inf")
_PADDING = re.compile(r"\s{17,}")
_MOST_SHAPES = 200


@dataclass
class Found:
    metrics: dict[str, float] = field(default_factory=dict)
    epoch: Counter | None = None
    step: Counter | None = None
    bar: Counter | None = None
    is_evaluation: bool = False  # The line is headed "Validation", "Test" or the like.
    rank: int | None = None


class LineScanner:
    def __init__(self) -> None:
        self.dump = Dump()
        self._box, self._columns = Box(), Columns()
        self._training = False
        self._crashed = self._in_frames = False
        # By their names: lines that have been metrics (None), and those that may turn out to be.
        self._shapes: dict[tuple[str, ...], Found | None] = {}
        self._lone: list[Found] = []

    def scan(self, line: str) -> list[Found]:
        """What this line gives, after anything earlier that it completes or confirms."""
        line = _PADDING.sub(" " * 16, line)  # Patterns would be slow on a long run of spaces.
        rank = _RANK.search(line, 0, 120)
        line = _RANK.sub("", line, 2).rstrip() if rank else line.rstrip()
        if prefix := _LOG_PREFIX.match(line):
            line = line[prefix.end() :]
        if not line or self._is_traceback(line) or self._box.take(line):
            return []
        boxed = self._box.close()
        found = self._judge_row(boxed) if boxed else []
        found += self._scan(line)
        if rank and found:
            found[-1].rank = int(rank[1] or rank[2])
        return found

    def settle(self) -> list[Found]:
        """The output has paused, so a lone `name=value` was not the start of a dump."""
        lone, self._lone = self._lone, []
        return [each for found in lone for each in self._accept(found, with_earlier=False)]

    def _is_traceback(self, line: str) -> bool:
        raised = bool(_RAISED.search(line))
        self._crashed |= raised
        is_frame = _FRAME.match(line) and (self._crashed or "File" in line)
        self._in_frames = bool(is_frame) or (
            self._in_frames and line[0] == " " and "%|" not in line
        )
        return raised or self._in_frames

    def _scan(self, line: str) -> list[Found]:
        bar, before, after = counters.take_bar(line)
        if self._columns.take_header(before):
            return [Found(bar=bar, is_evaluation=True)] if bar else []
        if row := self._columns.row(before):
            return self._accept(Found(_metrics(row.pairs), row.epoch, row.step, bar))
        in_dump = not self._training and not self._crashed and not bar and self.dump.take(line)
        if in_dump:
            self._lone.clear()
        if not _HAS_NUMBER.search(line):
            return []
        if named := "@[" in line and _QUALIFIED.match(line):
            pair = read_cell(f"{named[1]}@{named[2].replace(' ', '')}", named[3])
            return self._accept(Found(_metrics([pair]))) if pair else []
        text = _NOT_NUMBERS.sub("~", f"{before} | {after}" if bar else line)
        epoch, text = counters.take_epoch(text)
        step, text = counters.take_step(text)
        pairs = read_pairs(text)
        is_evaluation = not (pairs.split or "train").startswith("train")
        return self._judge(line, pairs, Found({}, epoch, step, bar, is_evaluation), in_dump)

    def _judge(self, line: str, pairs: Pairs, found: Found, in_dump: bool) -> list[Found]:
        counted = found.bar or found.step or found.epoch
        is_plain = not pairs.is_prose and pairs.other_words <= (2 if counted else 0)
        believed = _believed(pairs, is_plain)
        results = any(pair.kind is Kind.RESULT for pair in believed)
        if _COMPLAINT.search(line) and not (counted and results):
            return []
        is_call = _CALL.search(line) and not counted and not results  # A layer, or `Namespace(`.
        if not found.bar and (is_call or _is_dump(believed, bool(counted))):
            if not self._training and not self.dump.take_whole(line) and is_plain and believed[1:]:
                self.dump.add({p.name: p.value for p in believed if p.kind is Kind.SETTING})
            return []
        found.metrics = _metrics(believed if results or is_plain or found.bar else [])
        if not found.metrics:
            has_total = any(each and each.total for each in (found.step, found.epoch))
            is_heading = is_plain and not in_dump and not self._crashed and pairs.other_words < 2
            return [found] if found.bar or (counted and (has_total or is_heading)) else []
        is_known = self._shapes.get(tuple(found.metrics), found) is None
        if is_known or counted or (results and not in_dump and (is_plain or not self._crashed)):
            return self._accept(found)
        # With another number, as in `GPU 1: used: 5`, each such line may be about something else.
        is_bare = is_plain and not pairs.other_numbers and len(believed) == len(pairs.found)
        if is_bare and not self._crashed and (self._training or line[0] != " "):
            return self._suspect(found, is_lone=not in_dump and not re.search(r"^ | =|:", line))
        return []

    def _judge_row(self, row: Row) -> list[Found]:
        results = any(pair.kind is Kind.RESULT for pair in row.pairs)
        if row.step or (results and not _is_dump(row.pairs, counted=bool(row.epoch))):
            return self._accept(Found(_metrics(row.pairs), row.epoch, row.step))
        if not self._training:
            self.dump.add({pair.name: pair.value for pair in row.pairs})
        return []

    def _suspect(self, found: Found, is_lone: bool) -> list[Found]:
        """Numbers with unfamiliar names are metrics once they have changed."""
        shape = tuple(found.metrics)
        earlier = self._shapes.get(shape)
        if (earlier and earlier.metrics != found.metrics) or (is_lone and self._training):
            return self._accept(found)
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes = {each: None for each, held in self._shapes.items() if held is None}
        if len(self._shapes) < _MOST_SHAPES:
            self._shapes[shape] = found
            self._lone = [*self._lone[-8:], found] if is_lone else []
        return []

    def _accept(self, found: Found, with_earlier: bool = True) -> list[Found]:
        if not found.metrics:
            return [found]
        shape = tuple(found.metrics)
        earlier = self._shapes.get(shape) if with_earlier else None
        if shape in self._shapes or len(self._shapes) < _MOST_SHAPES:
            self._shapes[shape] = None
        self._training, self._crashed, self._lone = True, False, []
        return [earlier, found] if earlier else [found]


def _believed(pairs: Pairs, is_plain: bool) -> list[Pair]:
    """With no `=` or `:`, a word and a number may be neighbours by chance."""
    in_company = any(pair.kind is Kind.RESULT for pair in pairs.found)

    def is_believed(pair: Pair) -> bool:
        if pair.has_sign or (is_plain and in_company):
            return True
        is_sure = re.search(r"loss|acc|ppl|reward", pair.name) or is_learning_rate(pair.name)
        return bool(is_sure) and isinstance(pair.value, float)

    return list(filter(is_believed, pairs.found))


def _is_dump(pairs: list[Pair], counted: bool) -> bool:
    kinds = [pair.kind for pair in pairs if not (counted and is_learning_rate(pair.name))]
    settings, results = kinds.count(Kind.SETTING), kinds.count(Kind.RESULT)
    if results:
        return settings > 4 * results + (len(kinds) if counted else 0) / 2
    return settings > (len(kinds) / 2 if counted else 0)


def _metrics(pairs: list[Pair]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for pair in pairs:
        metrics.setdefault("time_" if pair.name == "time" else pair.name, pair.value)
    return metrics

"""Numbers in a line of output. Pure."""

import re
from dataclasses import dataclass, field

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_SPLITS = r"train|training|val|valid|validation|test|eval|avg|average|mean|best"
_PAIR = re.compile(
    rf"""(?<![\w./@-])(?:(?P<split>{_SPLITS})\ )?
    ['"]?(?P<name>[a-z_][\w/@.-]{{0,63}})['"]?(?P<sign>\ *[=:]\ *)
    (?:tensor\(|np\.\w+\(|['"])?(?P<value>\d{{1,3}}(?:,\d{{3}})+(?![\d.])|{_NUMBER})
    (?![\w:-]|[./]\d)(?P<word>(?=\ [a-z])(?![\ \w/]*[=:]))?""",
    re.I | re.X,
)
# As in nanoGPT's "iter 10: loss 2.31", where nothing stands between the name and the number.
_BARE = re.compile(
    rf"\b(?:(?P<split>{_SPLITS}) )?(?P<name>(?:\w+_)?(?:loss|acc|accuracy|ppl|lr|reward))"
    rf" +(?=\S*[.n])(?P<value>{_NUMBER})(?![\w:-]|[./]\d)",
    re.I,
)
_COUNTER = re.compile(
    r"\b(?P<name>step|iter|iteration|epoch)[ :=\[]+(?P<done>\d{1,12})"
    r"(?: ?(?:/|of) ?(?P<total>\d{1,12}))?"
    r"(?![.,]?\d)",
    re.I,
)
_COUNT = r"\d+(?:\.\d+)?[kMGT]?"
_BAR = re.compile(
    rf"(?P<label>.*?):? *\d+%\|[^|]*\| *(?P<done>{_COUNT})/(?P<total>{_COUNT}) "
    r"\[(?P<elapsed>[\d:]+)<(?P<left>[\d:]+|\?)(?P<rest>[^\]]*)\]"
)
_TABLE_ROW = re.compile(
    rf"\| (?P<indent> *)(?P<name>[\w/. ]+?) *\| *(?P<value>{_NUMBER})? *\|$", re.I
)
_NOT_METRICS = re.compile(
    r"(.*(error|exception|warning)|info|debug|note|line|pid|port|(local_|global_)?rank|exitcode"
    r"|v_num|sig(term|int|usr1)|cuda|version|.*\.(py|cc|cpp|h|cu))",
    re.I,
)
_STEP_NAMES = ("global_step", "step", "steps", "iter", "iteration", "time/total_timesteps")
_SCALES = {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


@dataclass(frozen=True)
class Bar:
    label: str
    done: float
    total: float
    elapsed_s: float | None = None
    left_s: float | None = None


@dataclass
class Found:
    metrics: dict[str, float] = field(default_factory=dict)
    step: int | None = None
    bar: Bar | None = None


class LineScanner:
    """Reads `loss=0.3`, `loss: 3e-1`, JSON and dict lines, tqdm bars and SB3's tables."""

    def __init__(self) -> None:
        self._table: dict[str, float] = {}
        self._section = ""

    def scan(self, line: str) -> Found:
        line = line[:2000]
        if line.startswith("| ") and (row := _TABLE_ROW.match(line)):
            self._table_row(row)
            return Found()
        if self._table:
            table, self._table = self._table, {}
            if line.startswith("---"):
                return _with_step(Found(table))
        if line.startswith(("  File ", "    ", "Traceback")) and "%|" not in line:
            return Found()  # Source code in a traceback.
        found = Found()
        if "%|" in line and (bar := _BAR.match(line)):
            left_s = None if bar["left"] == "?" else _seconds(bar["left"])
            counts = _count(bar["done"]), _count(bar["total"])
            found.bar = Bar(bar["label"].strip()[:40], *counts, _seconds(bar["elapsed"]), left_s)
            line = f"{bar['rest']} {line[bar.end() :]}"
        _scan_pairs(line, found)
        for counter in _COUNTER.finditer(line):
            name, done = counter["name"].lower(), int(counter["done"])
            if found.metrics:
                found.metrics.setdefault(name, done)
            if counter["total"] and not found.bar:  # The first is the outermost.
                found.bar = Bar(name, done, int(counter["total"]))
        return _with_step(found)

    def _table_row(self, row: re.Match[str]) -> None:
        if row["value"] is None:
            self._section = row["name"]
        else:
            self._table[(self._section if row["indent"] else "") + row["name"]] = _value(
                row["value"]
            )


def _scan_pairs(line: str, found: Found) -> None:
    for pair in (*_BARE.finditer(line), *_PAIR.finditer(line)):
        name, text, extra = pair["name"].lower(), pair["value"], pair.groupdict()
        whole = text.isdecimal() and name not in (*_STEP_NAMES, "epoch")
        # Neither "cuda:0" nor "found: 3 files" is a metric.
        if whole and (extra.get("word") is not None or _is_address(pair)):
            continue
        if not _NOT_METRICS.fullmatch(name) or name.endswith(("_error", "/error")):
            name = f"{pair['split'].lower()}_{name}" if pair["split"] else name
            found.metrics["time_" if name == "time" else name] = _value(text)


def _is_address(pair: re.Match[str]) -> bool:
    quoted = pair.string[pair.end("name")] in "'\""
    return pair.groupdict().get("sign") == ":" and not quoted


def _with_step(found: Found) -> Found:
    for name in _STEP_NAMES:
        if isinstance(step := found.metrics.get(name), int):
            found.step = step
            del found.metrics[name]
            break
    found.metrics.pop("step", None)
    return found


def _value(text: str) -> float:
    digits = text.replace(",", "")
    return int(digits) if digits.lstrip("+-").isdecimal() and len(digits) < 16 else float(digits)


def _count(text: str) -> float:
    return float(text[:-1]) * _SCALES[text[-1]] if text[-1] in _SCALES else _value(text)


def _seconds(text: str) -> float:
    return sum(float(part or 0) * 60**place for place, part in enumerate(text.split(":")[::-1][:3]))

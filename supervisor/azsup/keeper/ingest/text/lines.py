"""Numbers in a line of output. Pure."""

import re
from dataclasses import dataclass, field

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_SPLITS = r"train|training|val|valid|validation|test|eval"
_SPLIT = re.compile(rf"(?<![\w/.-])({_SPLITS})(?=[ \]:'\"])", re.I)
_PAIR = re.compile(
    rf"""(?<![\w./@-])
    ['"]?(?P<name>[a-z_][\w/@.-]{{0,63}})['"]?(?P<sign>\ *[=:]\ *)
    (?:tensor\(|np\.\w+\(|['"])?(?P<value>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?(?!\d)|{_NUMBER})
    (?![\w:-]|[./]\d)(?P<word>(?=\ [a-z])(?![\ \w/]*[=:]))?""",
    re.I | re.X,
)
# As in nanoGPT's "iter 10: loss 2.31", where nothing stands between the name and the number.
_BARE = re.compile(
    rf"\b(?P<name>(?:\w+_)?(?:loss|acc|accuracy|ppl|lr|reward))"
    rf" +(?=\S*[.ne])(?P<value>{_NUMBER})(?![\w:-]|[./]\d)",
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
_STEP_NAMES = ("global_step", "step", "iter", "iteration", "time/total_timesteps")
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
    overall: Bar | None = None  # For the bar of one epoch among several: the whole run's.


class LineScanner:
    """Reads `loss=0.3`, `loss: 3e-1`, JSON and dict lines, tqdm bars and SB3's tables."""

    def __init__(self) -> None:
        self._table: dict[str, float] = {}
        self._section = ""
        self._in_traceback = False

    def scan(self, line: str) -> Found:
        line = line[:2000]
        if line.startswith("| ") and (row := _TABLE_ROW.match(line)):
            self._table_row(row)
            return Found()
        if self._table:
            table, self._table = self._table, {}
            if line.startswith("---"):
                return _with_step(Found(table))
        self._in_traceback = line.startswith(("  File ", "Traceback")) or (
            self._in_traceback and line.startswith(" ") and "%|" not in line
        )
        if self._in_traceback or line.startswith("Namespace("):
            return Found()  # Source code, or the script's arguments.
        found = Found()
        if "%|" in line and (bar := _BAR.match(line)):
            left_s = None if bar["left"] == "?" else _seconds(bar["left"])
            counts = _count(bar["done"]), _count(bar["total"])
            label = re.split(r"[^a-zA-Z ]", bar["label"].strip())[0].strip()[:40]
            found.bar = Bar(label, *counts, _seconds(bar["elapsed"]), left_s)
            found.overall = _overall(found.bar, bar["label"])
            line = f"{bar['label']} , {bar['rest']} {line[bar.end() :]}"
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


def _overall(bar: Bar, label: str) -> Bar | None:
    epochs = next((each for each in _COUNTER.finditer(label) if each["total"]), None)
    if epochs is None or not bar.total or epochs["name"].lower() != "epoch":
        return None
    done, total = max(int(epochs["done"]) - 1, 0) + bar.done / bar.total, int(epochs["total"])
    epoch_s = None if bar.left_s is None else (bar.elapsed_s or 0) + bar.left_s
    return Bar("epochs", done, total, None, None if epoch_s is None else epoch_s * (total - done))


def _scan_pairs(line: str, found: Found) -> None:
    # A word such as "val" names the numbers after it, up to the next such word.
    splits = list(_SPLIT.finditer(line))
    for pair in (*_BARE.finditer(line), *_PAIR.finditer(line)):
        name, text, extra = pair["name"].lower(), pair["value"], pair.groupdict()
        is_counter = name in (*_STEP_NAMES, "epoch")
        # Neither "cuda:0" nor "found: 3 files" is a metric.
        if (
            text.isdecimal()
            and not is_counter
            and (extra.get("word") is not None or _is_address(pair))
        ):
            continue
        if _NOT_METRICS.fullmatch(name) and not name.endswith(("_error", "/error")):
            continue
        before = [each for each in splits if each.end() <= pair.start("name")]
        if kind := re.search(r"(?i)\b(best|min|max) $", line[: pair.start()]):
            name = f"{kind[1].lower()}_{name}"
        elif before and not is_counter and name != "lr" and not re.match(f"({_SPLITS})[_/]", name):
            split = before[-1][1].lower()
            # In "train: loss=0.3" it is just the loss, but "Train Loss" is a name.
            if not split.startswith("train") or before[-1].end() + 1 == pair.start("name"):
                name = f"{split}_{name}"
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

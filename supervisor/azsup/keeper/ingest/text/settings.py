"""A printed dump of settings, which gives parameters and no metrics. Pure."""

import ast
import re
import warnings
from typing import Any

from azsup.keeper.ingest.text.names import Kind, kind_of

# `lr = 0.1  # comment`, `'lr': 0.1,`, `lr ....... 0.1`, and `optim:` above its own.
_ENTRY = re.compile(
    r"""(?P<indent>[ {│├└─]*+)['"]?(?P<name>[A-Za-z_][\w./-]{0,80}+(?:\ [a-z]+){0,3})['"]?
    (?P<sign>\ *+[=:]\ *+|\ \.{3,}+\ *+)
    (?P<value>'[^']*'|"[^"]*"|\[[^\]]*\]|\([^)]*\)|\{|[^\s,#}]*+)[,})]*+(?:\ ++\#.*)?$""",
    re.X,
)
_WHOLE = re.compile(r"\w*(?:Namespace|Config|Arg(?:ument)?s)\(.*\)$|\{.*\}$")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NUMBER = re.compile(r"-?(\d{1,30}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_LEAST_ENTRIES = 3
_MOST_SETTINGS = 500
_LONGEST_VALUE = 300
_LONGEST_LINE = 20_000


class Dump:
    """Follows runs of lines that each give one setting."""

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self._run: dict[str, Any] = {}
        self._style: str | None = None
        self._is_sure = False  # One of the run is surely no metric.
        self._parents: list[tuple[int, str]] = []

    def take(self, line: str) -> bool:
        """Returns whether the line goes on with a dump, in the manner of the lines before it."""
        entry = _ENTRY.match(line)
        if entry is None:
            if not re.fullmatch(r" *(- .*|[\]}],?|#.*)", line):
                self._run, self._style, self._parents = {}, None, []
            return False
        indent, name = len(entry["indent"]), entry["name"].replace(" ", "_")
        style = entry["sign"].strip()[0]
        self._parents = [each for each in self._parents[:8] if each[0] < indent]
        if entry["value"] in ("", "{"):
            self._parents.append((indent, name))
            return False
        key = ".".join([*(parent for _, parent in self._parents), name])
        if style != self._style or key in self._run or len(self._run) > _MOST_SETTINGS:
            self._run, self._style = {}, style  # A name that comes again is no setting.
        goes_on, kind = bool(self._run), kind_of(name)
        if " " in entry["name"] and not (indent and kind is Kind.SETTING):
            return goes_on  # A sentence, or a metric's long name.
        self._run[key] = _literal(entry["value"])
        self._is_sure = goes_on and self._is_sure
        self._is_sure |= kind is Kind.SETTING or isinstance(self._run[key], str)
        is_long = len(self._run) >= _LEAST_ENTRIES and kind is not Kind.RESULT
        if kind is Kind.SETTING or (is_long and self._is_sure):
            self.add(self._run)
        return goes_on

    def take_whole(self, line: str) -> bool:
        """For `Namespace(lr=0.1, ...)` or a dict on one line."""
        found = _WHOLE.search(line) if len(line) < _LONGEST_LINE and line[-1] in ")}" else None
        tree = _parse(found[0]) if found else None
        if isinstance(tree, ast.Call | ast.Dict):
            self.add(_flattened(tree))
        return isinstance(tree, ast.Call | ast.Dict)

    def add(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if len(self.settings) < _MOST_SETTINGS:
                self.settings.setdefault(name, value)


def _parse(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _flattened(tree: ast.Call | ast.Dict, prefix: str = "") -> dict[str, Any]:
    items: list[tuple[object, ast.expr]]
    if isinstance(tree, ast.Call):
        items = [(each.arg, each.value) for each in tree.keywords]
    else:
        items = [
            (getattr(k, "value", None), v) for k, v in zip(tree.keys, tree.values, strict=True)
        ]
    values: dict[str, Any] = {}
    for name, node in items:
        if not isinstance(name, str):
            continue
        if isinstance(node, ast.Dict) or (isinstance(node, ast.Call) and node.keywords):
            values |= _flattened(node, f"{prefix}{name}.")
        elif isinstance(node, ast.Constant | ast.Name | ast.UnaryOp | ast.List | ast.Tuple):
            values[prefix + name] = _literal(ast.unparse(node))
    return values


def _literal(text: str) -> Any:
    """A number, a truth value or None as itself, and anything else as text."""
    text = text[:_LONGEST_VALUE]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text

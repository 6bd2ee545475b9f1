"""Reading a user's TOML, YAML or JSON file, as people really save them."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import webencodings

from azsup.errors import UserError

SUFFIXES = (".toml", ".yaml", ".yml", ".json")
_MAX_BYTES = 256 * 1024
_MAX_DEPTH = 16
_MAX_VALUES = 10_000
_TOML_STRING_OR_COMMENT = re.compile(
    r'"{3}(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'
    r"|'{3}(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*"
)
# What a parser's own message does not name: in which formats, how it shows, and the fix.
_SLIPS = (
    (SUFFIXES, r"(?m)^```", "Remove the ``` lines"),
    ((".yaml", ".yml"), r"(?m)^ *\t", "Indent with spaces, not tabs"),
    ((".json",), r",\s*[}\]]", "JSON allows no comma after the last item"),
    ((".json",), r"(?m)(^|\s)(//|/\*|#)", "JSON allows no comments; TOML and YAML do"),
)


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a TOML, YAML or JSON file. Raises `UserError` for anything else."""
    text = _read_text(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"{path}: cannot tell its format. Name it .toml, .yaml or .json")
    if not text.strip():
        raise UserError(f"{path} is empty. Put settings in it, or leave it out")
    try:
        if suffix == ".toml":
            content = _load_toml(text)
        elif suffix == ".json":
            content = json.loads(text, object_pairs_hook=_without_repeats)
        else:
            content = _load_yaml(text)
        _check_size(content)
    except RecursionError:
        raise UserError(f"{path}: nested more than {_MAX_DEPTH} deep. Flatten it") from None
    except ValueError as error:
        slips = (slip for kinds, sign, slip in _SLIPS if suffix in kinds and re.search(sign, text))
        problem = ". ".join([str(error), *slips])
        raise UserError(f"{path}: not usable as {suffix[1:].upper()}: {problem}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path}: expected keys with values, such as batch_size and 256")
    return {str(key): value for key, value in (content or {}).items()}


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path") from None
    if len(data) > _MAX_BYTES:
        raise UserError(f"{path}: over {_MAX_BYTES // 1024} KiB, too large for a settings file")
    try:
        text: str = webencodings.decode(data, "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8") from None
    # Text copied from a web page has no-break spaces around its signs, and in its indents.
    text = re.sub("(?m)(?:^|(?<=[=:,]))[ \xa0]+|[ \xa0]{1,9}(?=[=:])", _plain_spaces, text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _plain_spaces(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f'"{key}" is given twice. Keep one')
        content[key] = value
    return content


def _load_toml(text: str) -> Any:
    # tomllib needs memory in the square of a dotted key's length, so depth is checked first.
    bare = _TOML_STRING_OR_COMMENT.sub("", text)
    if any(piece.count(".") > _MAX_DEPTH for piece in re.split(r"[\n=,]", bare)):
        raise RecursionError
    return tomllib.loads(text)


def _load_yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            if not hasattr(node, "checked"):  # Merging with << adds repeats that are meant.
                node.checked = True  # type: ignore[attr-defined]
                _without_repeats([(str(key.value), None) for key, _ in node.value])
            super().flatten_mapping(node)
            if len(node.value) > _MAX_VALUES:
                raise ValueError(f"it has more than {_MAX_VALUES:,} values")

    def whole_number(loader: Loader, node: yaml.ScalarNode) -> int | str:
        """YAML 1.1 would read 010 as 8, and 1:30 as 90."""
        if re.fullmatch(r"[-+]?0\d+", node.value):
            return int(node.value)
        return str(node.value) if ":" in node.value else loader.construct_yaml_int(node)

    Loader.add_constructor("tag:yaml.org,2002:int", whole_number)
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        where = f" (at line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{where}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _check_size(content: Any) -> None:
    """Bound the walk itself: YAML aliases make a huge or endless tree from a few lines."""
    pending, count = [(content, 0)], 0
    while pending:
        value, depth = pending.pop()
        count += 1
        if depth > _MAX_DEPTH:
            raise RecursionError
        if count > _MAX_VALUES:
            raise ValueError(f"it has more than {_MAX_VALUES:,} values")
        if isinstance(value, dict | list):
            children = value.values() if isinstance(value, dict) else value
            pending.extend((child, depth + 1) for child in children)

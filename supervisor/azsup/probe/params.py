"""Reporting a script's parameters, flattened to names such as `model.layers`."""

from __future__ import annotations

import enum
import math
import os
import sys
from itertools import islice
from typing import Any, Iterator, Mapping

from ..client import link
from . import process

ARGPARSE, HYDRA, LOGGER = "argparse", "hydra", "logger"

_MOST, _DEEPEST, _LONGEST_LIST, _LONGEST_TEXT = 1000, 6, 64, 1000
_NO_VALUE = object()
_sent: dict[str, dict[str, Any]] = {}


def report(source: str, config: Any) -> None:
    """`config` is a mapping, a namespace, a dataclass or an OmegaConf. Only changes are sent."""
    if link.rank() == 0 and process.role() == process.SCRIPT:
        sent = _sent.setdefault(source, {})
        found = dict(islice(flatten(config), _MOST))
        values = {
            name: value for name, value in found.items() if sent.get(name, _NO_VALUE) != value
        }
        if values:
            sent.update(values)
            link.report("params", source=source, values=values)


def flatten(config: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if type(config).__module__.startswith("omegaconf."):
        # A resolver is the script's own code, and may draw a random number.
        config = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
    if not isinstance(config, type) and (
        hasattr(type(config), "__dataclass_fields__") or type(config).__name__.endswith("Namespace")
    ):
        fields = getattr(config, "__dataclass_fields__", None) or vars(config)
        config = {field: getattr(config, field, None) for field in fields}
    if isinstance(config, Mapping):
        for key, value in config.items() if depth < _DEEPEST else ():
            if not str(key).startswith("_") or str(key).endswith("_"):  # Hydra has `_target_`.
                yield from flatten(value, f"{name}.{key}" if name else str(key), depth + 1)
        return
    if isinstance(config, (list, tuple)):
        items = [_plain(each) for each in config[: _LONGEST_LIST + 1]]
        is_plain = len(items) <= _LONGEST_LIST and not any(each is _NO_VALUE for each in items)
        value = items if is_plain else _NO_VALUE
    else:
        value = _plain(config)
    if name and value is not _NO_VALUE:
        yield name, value


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        value = value.value
    if type(value).__module__ == "numpy" and getattr(value, "size", None) == 1:
        value = value.item()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int):
        return value
    is_text = isinstance(value, (str, os.PathLike)) or type(value).__name__ in ("device", "dtype")
    return str(value)[:_LONGEST_TEXT] if is_text else _NO_VALUE

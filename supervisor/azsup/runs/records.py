"""Dataclasses to JSON and back, light enough for a keeper that has no room for pydantic."""

import dataclasses
import enum
import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def dumps(value: Any) -> str:
    return json.dumps(value, default=vars, separators=(",", ":"))


def decode(kind: type[T], content: Any) -> T:
    """Build a dataclass. Missing keys take their defaults and unknown keys are passed over."""
    return typing.cast(T, _decoder(kind)(content))  # type: ignore[arg-type]


def _same(value: Any) -> Any:
    return value


@functools.cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        inner = _decoder(arguments[0])
        return _same if inner is _same else lambda value: None if value is None else inner(value)
    if origin in (list, dict):
        item = _decoder(arguments[-1])
        if item is _same:
            return _same
        if origin is list:
            return lambda values: [item(value) for value in values]
        return lambda values: {key: item(value) for key, value in values.items()}
    if isinstance(kind, type) and issubclass(kind, enum.Enum):
        return kind
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        declared: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(kind)}
        fields = {name: _decoder(each) for name, each in declared.items()}
        return lambda values: kind(**{k: fields[k](v) for k, v in values.items() if k in fields})
    return _same

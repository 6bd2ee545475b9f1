"""Scalars from a TensorBoard event file, read without TensorBoard: a keeper must stay small.

A record is a length (8 bytes), a checksum (4), an `Event` protobuf and another checksum (4).
"""

import math
import struct
from collections.abc import Iterator
from typing import Any

_MAX_RECORD_BYTES = 1 << 16  # Larger ones are images and graphs.
_MAX_RECORDS = 5000
_FLOAT, _DOUBLE = 1, 2


def read_scalars(path: str, offset: int) -> tuple[list[dict[str, Any]], int]:
    """Metric records from `offset` on, one a step, and the offset to go on from."""
    records: list[dict[str, Any]] = []
    try:
        with open(path, "rb") as file:
            end = file.seek(0, 2)
            for _ in range(_MAX_RECORDS):
                file.seek(offset)
                length = int.from_bytes(file.read(12)[:8], "little")
                if offset + 16 + length > end:
                    break
                offset += 16 + length
                if length <= _MAX_RECORD_BYTES and (record := _event(file.read(length))):
                    last = records[-1] if records else {}
                    if last.get("step") == record["step"] and len(last.keys() & record) == 2:
                        last.update(record)
                    else:
                        records.append(record)
    except OSError:
        pass
    return records, offset


def _event(data: bytes) -> dict[str, Any] | None:
    try:
        event = dict(_fields(data))
        values = [
            dict(_fields(value)) for number, value in _fields(event.get(5, b"")) if number == 1
        ]
        named = {value[1].decode(errors="replace"): _scalar(value) for value in values}
        scalars = {name: value for name, value in named.items() if value is not None}
        if not scalars:
            return None
        step = event.get(2, 0)
        time = struct.unpack("<d", event[1])[0]
        if not math.isfinite(time):
            return None
        return {**scalars, "step": step if step < 2**63 else None, "time": time}
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, struct.error):
        return None


def _scalar(value: dict[int, Any]) -> float | None:
    tensor = dict(_fields(value.get(8, b"")))
    kind = _FLOAT if 2 in value else tensor.get(1)
    raw = value.get(2) or tensor.get(4) or tensor.get(5) or tensor.get(6) or b""
    if kind == _FLOAT and len(raw) == 4:
        return float(f"{struct.unpack('<f', raw)[0]:.7g}")
    return struct.unpack("<d", raw)[0] if kind == _DOUBLE and len(raw) == 8 else None


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    at = 0

    def varint() -> int:
        nonlocal at
        number = 0
        for shift in range(0, 70, 7):
            byte = data[at]
            at += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a varint has ten bytes at most")

    while at < len(data):
        field, wire = divmod(varint(), 8)
        if wire == 0:
            yield field, varint()
        else:
            length = varint() if wire == 2 else {1: 8, 5: 4}[wire]
            at += length
            yield field, data[at - length : at]

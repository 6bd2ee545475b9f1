"""A run's metrics as a TensorBoard event file, written without TensorBoard.

A record is its length, that length's checksum, an `Event` protobuf and the event's checksum.
"""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeGuard

from azsup.runs.metrics import AXES, read_metrics
from azsup.runs.status import RunStatus
from azsup.runs.text import inert

_LARGEST_FLOAT32 = 3.4028234e38


def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ 0x82F63B78 * (crc & 1) for crc in table]
    return table


_CRC32C = _crc_table()


def export_events(status: RunStatus, logdir: Path) -> tuple[Path, int]:
    """Write `logdir/RUN/events...`, in place of an earlier export. Returns it and its points."""
    folder = logdir / status.name
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.tfevents.{int(status.spec.created)}.azsup"
    partial, count = folder / ".azsup-export", 0
    try:
        with partial.open("wb") as file:
            file.write(_record(_wall_time(status.spec.created) + _field(3, b"brain.Event:2")))
            for event, points in _events(status):
                file.write(_record(event))
                count += points
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path, count


def _events(status: RunStatus) -> Iterator[tuple[bytes, int]]:
    tags: dict[str, bytes] = {}
    last_step = None
    for number, record in enumerate(read_metrics(status.folder)):
        step, time = record.get("step"), record.get("time")
        if _is_number(step) and abs(step) < 2**63:
            last_step = int(step)
        values = []
        for name, value in record.items():
            if name not in AXES and _is_number(value):
                tag = tags.get(name) or tags.setdefault(name, _field(1, inert(name).encode()))
                values.append(_field(1, tag + b"\x15" + _float32(value)))
        if values:
            at = _varint((number if last_step is None else last_step) % 2**64)
            when = _wall_time(
                time if _is_number(time) and abs(time) < 1e11 else status.spec.created
            )
            yield when + b"\x10" + at + _field(5, b"".join(values)), len(values)


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float)


def _float32(value: float) -> bytes:
    if abs(value) > _LARGEST_FLOAT32:
        value = math.inf if value > 0 else -math.inf
    return struct.pack("<f", value)


def _wall_time(seconds: float) -> bytes:
    return b"\x09" + struct.pack("<d", seconds)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


def _record(event: bytes) -> bytes:
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def _checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC32C[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

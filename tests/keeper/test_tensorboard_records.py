import math
import struct

from hypothesis import given, settings

from azsup.keeper.ingest.tfevents import read_scalars
from tests.damage import damaged, result_or_clear_error

VALUE = b"\x0a\x04loss\x15" + struct.pack("<f", 0.5)
TENSOR = b"\x0a\x03acc\x42\x0c\x08\x02\x22\x08" + struct.pack("<d", 0.25)


def event(value, time=1.7e9):
    summary = b"\x0a" + bytes([len(value)]) + value
    return b"\x09" + struct.pack("<d", time) + b"\x10\x07\x2a" + bytes([len(summary)]) + summary


def framed(data):
    return struct.pack("<Q", len(data)) + bytes(4) + data + bytes(4)


def read(folder, content):
    (path := folder / "events.out.tfevents").write_bytes(content)
    with result_or_clear_error():
        records, offset = read_scalars(str(path), 0)
    assert 0 <= offset <= len(content)
    for record in records:
        step, time = record.pop("step"), record.pop("time")
        assert (step is None or type(step) is int) and math.isfinite(time)
        assert all(type(value) is float for value in record.values())
    return records


@settings(max_examples=300)
@given(damaged(event(VALUE), event(TENSOR)))
def test_a_damaged_event_costs_only_itself(tmp_path_factory, data):
    records = read(tmp_path_factory.getbasetemp(), framed(data) + framed(event(VALUE)))
    assert records[-1]["loss"] == 0.5


@settings(max_examples=200)
@given(damaged(framed(event(VALUE)) + framed(event(TENSOR))))
def test_any_bytes_give_well_formed_records(tmp_path_factory, content):
    read(tmp_path_factory.getbasetemp(), content)


def test_endless_numbers_and_impossible_times_are_passed_over(tmp_path):
    odd = framed(b"\xff" * 65_000) * 100 + framed(event(VALUE, math.nan))
    assert read(tmp_path, odd + framed(event(TENSOR))) == [{"acc": 0.25}]

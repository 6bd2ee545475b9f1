"""Logs in the shapes that frameworks print, with answers that are model-labelled.

Beside each log is what it should give: last values, the step and progress; names that must be
there (`names`) or must not (`absent`); or, with `others`, all the remaining names.
"""

import json
import math
import re
from pathlib import Path

import pytest

from azsup.keeper.ingest.text.scraper import OutputScraper

LOGS = sorted((Path(__file__).parent / "logs").glob("*.log"))


def bare(name):
    return re.sub(r"[^a-z0-9]", "", name.lower())


def replay(data, size):
    scraper = OutputScraper()
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    records = [record for piece in [*pieces, b"\n"] for record in scraper.feed(piece)]
    return scraper, records + scraper.pause()


@pytest.mark.parametrize("size", [1 << 20, 7])
@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_a_log_gives_its_values_step_and_progress(log, size):
    want = json.loads(log.with_suffix(".expected.json").read_text())
    scraper, records = replay(log.read_bytes(), size)
    last = {
        bare(k): v for record in records for k, v in record.items() if k not in ("step", "time")
    }
    values = {bare(k): math.nan if v == "NaN" else v for k, v in want["metrics"].items()}
    assert {name: last.get(name) for name in values} == pytest.approx(values, nan_ok=True), last
    assert last.keys() >= set(map(bare, want.get("names", [])))
    assert not last.keys() & set(map(bare, want.get("absent", [])))
    if "others" in want:
        assert last.keys() - values.keys() == set(map(bare, want["others"]))
    assert records[-1]["step"] == want["step"]
    assert (scraper.bar and scraper.bar.done / scraper.bar.total) == pytest.approx(want["progress"])
    assert scraper.settings == want.get("settings", scraper.settings)

"""The source that is a script's output: its metrics, its progress bar and its printed settings."""

from collections.abc import Callable, Mapping
from typing import Any

from azsup.keeper.ingest.events import set_progress
from azsup.keeper.ingest.source import OUTPUT, OUTPUT_COUNTED, Record
from azsup.keeper.ingest.streams import CHUNK_BYTES, MOST_BACKLOG_BYTES
from azsup.keeper.ingest.text.output import OutputScraper
from azsup.runs.folder import RunFolder
from azsup.runs.output import output_end, read_output
from azsup.runs.reported_params import PRINTED
from azsup.runs.snapshot import Attempt, Snapshot


class Printed:
    name = OUTPUT

    def __init__(
        self,
        folder: RunFolder,
        snapshot: Snapshot,
        add_params: Callable[[str, Mapping[str, Any]], None],
    ) -> None:
        self._folder, self._snapshot, self._add_params = folder, snapshot, add_params
        self.begin_again()

    def begin_again(self) -> None:
        self._scraper = OutputScraper(int(self._snapshot.step or 0))
        self._settings: dict[str, Any] = {}
        self._line_is_open = False

    @property
    def step_name(self) -> str:
        return OUTPUT if self._scraper.has_steps else OUTPUT_COUNTED

    def read(self, attempt: Attempt, ending: bool) -> list[Record]:
        offsets, end = self._snapshot.offsets, output_end(self._folder)
        offset = offsets.get(OUTPUT, 0)
        if attempt.logs_metrics and attempt.reports_progress:
            offsets[OUTPUT] = end
            return []
        if end > offset:
            if end - offset > MOST_BACKLOG_BYTES:
                offset = end - CHUNK_BYTES // 8
            start, data = read_output(self._folder, offset, CHUNK_BYTES)
            offsets[OUTPUT] = start + len(data) if data else end
        else:
            data = b""
        if ending and offsets.get(OUTPUT, 0) >= end and (data or self._line_is_open):
            data, self._line_is_open = data + b"\n", False
        elif data:
            self._line_is_open = True
        else:
            return []
        return self._scan(attempt, data)

    def _scan(self, attempt: Attempt, data: bytes) -> list[Record]:
        scraper, snapshot = self._scraper, self._snapshot
        had_bar = scraper.bar is not None
        records = scraper.feed(data)
        if scraper.settings != self._settings:
            self._settings = dict(scraper.settings)
            self._add_params(PRINTED, self._settings)
        if attempt.reports_progress or (attempt.trained and attempt.trained.has_total):
            return records
        if bar := scraper.bar:
            set_progress(snapshot, bar.done, bar.total, bar.label, snapshot.clock.read())
            if snapshot.progress and bar.left_s is not None:
                snapshot.progress.eta_s = bar.left_s
        elif had_bar:
            snapshot.progress = None
        return records

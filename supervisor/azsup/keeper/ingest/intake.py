"""Takes in what an attempt has written since the last look: reports, output and event files."""

import contextlib
import os
import traceback
from collections.abc import Sequence
from typing import Any

from azsup.hardware import processes
from azsup.hardware.processes import Process
from azsup.keeper.ingest.events import EventLog, set_progress
from azsup.keeper.ingest.tensorboard import read_scalars
from azsup.keeper.ingest.text.output import OutputScraper
from azsup.runs import event_files, files
from azsup.runs.folder import RunFolder
from azsup.runs.metrics import AXES
from azsup.runs.output import output_end, read_output
from azsup.runs.snapshot import Attempt, NonFinite, Snapshot
from azsup.runs.status import is_broken
from azsup.runs.warnings import MOST_NON_FINITE, non_finite_text

_OUTPUT = "output"
_SCRAPED = "metrics.scraped.jsonl"
_CHUNK_BYTES = 1 << 17
# Past this the keeper jumps to the end, so that a flood cannot delay a stop.
_MOST_BACKLOG_BYTES = 4 << 20
_MOST_METRICS = 1000
_LONGEST_NAME = 200


class Intake:
    def __init__(self, folder: RunFolder, snapshot: Snapshot, scrape: bool) -> None:
        self._folder, self._snapshot, self._scrape = folder, snapshot, scrape
        self._scraper = OutputScraper(int(snapshot.step or 0))
        self._from_event_files: set[str] = set()
        self.events = EventLog(folder, snapshot)
        self.behind = False  # Events are still unread, so the phases on record are old.

    def read(self, attempt: Attempt) -> bool:
        """Take a bounded amount. Returns whether there was anything, which is a sign of life."""
        before, self.behind = dict(self._snapshot.offsets), False
        try:
            self._read_all(attempt)
        except Exception:
            # Nothing that a script writes may end its keeper. The offsets are already past it.
            traceback.print_exc()
        return self._snapshot.offsets != before

    def _read_all(self, attempt: Attempt) -> None:
        events, self.behind = event_files.read_new(self._folder, self._snapshot.offsets)
        self.events.apply(attempt, events)
        for path in self._folder.report_files("metrics"):
            if path.name != _SCRAPED and (records := self._new_records(path.name)):
                attempt.logs_metrics = attempt.under_way = True
                self._note(records)
        self._read_event_files(attempt)
        self._read_output(attempt)

    def drain(self, attempt: Attempt) -> None:
        while self.read(attempt):
            pass
        with contextlib.suppress(Exception):
            self._keep(attempt, self._scraper.feed(b"\n"))
        self._scraper = OutputScraper(int(self._snapshot.step or 0))

    def find_event_files(self, tree: Sequence[Process]) -> None:
        """Those that a writer keeps open, as TensorFlow's does. Python's others are reported."""
        for process in tree[:8] if self._scrape else ():
            for path in processes.open_files(process.pid):
                # The writer's pid is in the name, which tells it from a mere reader.
                name = os.path.basename(path)
                if "tfevents" in name and f".{process.pid}." in name:
                    self._snapshot.offsets.setdefault(path, 0)

    def _new_records(self, name: str) -> list[dict[str, Any]]:
        path, offsets = f"{self._folder.reports_dir}/{name}", self._snapshot.offsets
        offset, size = offsets.get(name, 0), files.size(path)
        if size <= offset:
            return []
        if size - offset > _MOST_BACKLOG_BYTES:
            offset = size - _CHUNK_BYTES
        records, offsets[name] = files.read_from(path, offset, 2 * _CHUNK_BYTES)
        return records

    def _read_output(self, attempt: Attempt) -> None:
        offsets, end = self._snapshot.offsets, output_end(self._folder)
        offset = offsets.get(_OUTPUT, 0)
        if end <= offset:
            return
        if not self._scrape or (attempt.logs_metrics and attempt.reports_progress):
            offsets[_OUTPUT] = end
            return
        if end - offset > _MOST_BACKLOG_BYTES:
            offset = end - _CHUNK_BYTES // 8
        start, data = read_output(self._folder, offset, _CHUNK_BYTES)
        offsets[_OUTPUT] = start + len(data) if data else end
        had_bar = self._scraper.bar is not None
        self._keep(attempt, self._scraper.feed(data))
        if had_bar and self._scraper.bar is None and not attempt.reports_progress:
            self._snapshot.progress = None
        if (bar := self._scraper.bar) and not attempt.reports_progress:
            snapshot = self._snapshot
            set_progress(snapshot, bar.done, bar.total, bar.label, snapshot.clock.read())
            if snapshot.progress and bar.left_s is not None:
                snapshot.progress.eta_s = bar.left_s

    def _read_event_files(self, attempt: Attempt) -> None:
        offsets = self._snapshot.offsets
        for path in [name for name in offsets if name.startswith("/")]:
            if files.size(path) > offsets[path]:
                records, offsets[path] = read_scalars(path, offsets[path])
                self._keep(attempt, records, beside_logged=True)

    def _keep(
        self, attempt: Attempt, records: list[dict[str, Any]], beside_logged: bool = False
    ) -> None:
        # A script that logs a metric and prints it too should not have it twice.
        if beside_logged:
            self._from_event_files.update(name for record in records for name in record)
        elif taken := self._from_event_files - set(AXES):
            kept = ({k: v for k, v in record.items() if k not in taken} for record in records)
            records = [record for record in kept if len(record) > len(AXES)]
        if records and (beside_logged or not attempt.logs_metrics):
            with contextlib.suppress(OSError):
                files.append(self._folder.reports_dir / _SCRAPED, *records)
            # Counted lines are a poor step beside the true ones of an event file.
            exact = beside_logged or not any(name[0] == "/" for name in self._snapshot.offsets)
            self._note(records, with_step=exact)

    def _note(self, records: list[dict[str, Any]], with_step: bool = True) -> None:
        snapshot = self._snapshot
        for record in records:
            step = record.get("step")
            if with_step and isinstance(step, int | float) and not is_broken(step):
                snapshot.step = step
            for name, value in record.items():
                if name in AXES or len(name) > _LONGEST_NAME or not isinstance(value, int | float):
                    continue
                if name in snapshot.metrics or len(snapshot.metrics) < _MOST_METRICS:
                    snapshot.metrics[name] = value
                    if is_broken(value) or snapshot.non_finite:
                        self._watch_finite(name, value, step)

    def _watch_finite(self, name: str, value: float, step: object) -> None:
        broken = self._snapshot.non_finite
        if not is_broken(value):
            broken.pop(name, None)
        elif name not in broken:
            at = step if isinstance(step, int | float) else None
            broken[name] = NonFinite(is_nan=value != value, step=at)
            if len(broken) <= MOST_NON_FINITE:
                self._folder.journal("warning", non_finite_text(name, broken[name]))

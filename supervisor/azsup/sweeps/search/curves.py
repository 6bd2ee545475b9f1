"""A trial's best value so far, report by report.

Trials are compared after the same number of reports, not of steps: a script that validates once
an epoch takes fewer steps to get there with a larger batch.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.goal import Goal


@dataclass
class _Source:
    offset: int = 0
    steps: list[float] = field(default_factory=list)
    bests: list[float] = field(default_factory=list)


class Curve:
    def __init__(self, folder: RunFolder, goal: Goal) -> None:
        self._folder, self._goal = folder, goal
        self._sources: dict[str, _Source] = defaultdict(_Source)
        self._bests: list[float] = []

    def __len__(self) -> int:
        return len(self._bests)

    def read(self) -> bool:
        """Whether there was anything new."""
        grew = False
        for path in self._folder.report_files("metrics"):
            source = self._sources[path.name]
            while True:
                records, end = files.read_from(path, source.offset)
                if end == source.offset:
                    break
                source.offset = end
                for record in records:
                    value = record.get(self._goal.metric)
                    if isinstance(value, int | float) and math.isfinite(value):
                        self._add(source, record.get("step"), value)
                        grew = True
        # A better source may have taken the metric over, after its first values.
        self._bests = max((each.bests for each in self._sources.values()), key=len, default=[])
        return grew

    def _add(self, source: _Source, step: object, value: float) -> None:
        steps, bests = source.steps, source.bests
        at = step if isinstance(step, int | float) else steps[-1] if steps else 0
        if steps and at < steps[-1]:  # An attempt went back, to a checkpoint or to the start.
            kept = bisect.bisect_left(steps, at)
            del steps[kept:], bests[kept:]
        steps.append(at)
        rivals = [*bests[-1:], value]
        bests.append(min(rivals) if self._goal.lowest else max(rivals))

    def points(self) -> Iterator[tuple[int, float]]:
        """At 1 to 99 reports, then at every 10th up to 1,000, every 100th, and so on."""
        count = 1
        while count <= len(self._bests):
            yield count, float(self._bests[count - 1])
            count += 10 ** max(0, len(str(count)) - 2)

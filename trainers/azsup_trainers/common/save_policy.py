"""When a checkpoint is due."""

import contextlib
from collections.abc import Callable, Iterator

_QUICK_SAVE_S = 0.1
_MOST_TIME_SAVING = 0.02


class SavePolicy:
    """`clock` is `Job.elapsed_s`, so that a pause does not count."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._saved_at_s, self._took_s = clock, clock(), 0.0

    def is_due(self, interval_s: float | None = None) -> bool:
        """Without an interval: as often as keeps saving a small share of the run's time."""
        if interval_s is None:
            interval_s = (self._took_s - _QUICK_SAVE_S) / _MOST_TIME_SAVING
        return self._clock() - self._saved_at_s >= interval_s

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Put every save in this, also one that was asked for."""
        started_s = self._clock()
        yield
        self._saved_at_s = self._clock()
        self._took_s = self._saved_at_s - started_s

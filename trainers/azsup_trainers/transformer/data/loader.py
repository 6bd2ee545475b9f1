"""Steps' data, made ahead of the loop by a thread or by worker processes."""

import contextlib
import functools
import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Self

import torch
from torch import Tensor

from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.common.streams import Streams
from azsup_trainers.common.workers import WorkerPool
from azsup_trainers.transformer.data.batch import Step
from azsup_trainers.transformer.data.collate import Collated, Collator, collate
from azsup_trainers.transformer.data.corpus import Corpus
from azsup_trainers.transformer.data.plan import StepPlan

JOIN_PATIENCE_S = 5.0
_POLL_S = 0.1


class _Closed(Exception):
    pass


class Loader:
    """Works inside a `with` block, and stops however that is left."""

    def __init__(
        self,
        corpus: Corpus,
        plans: Iterator[StepPlan],
        streams: Streams,
        *,
        workers: int,
        depth: int,
        note: Callable[[str], None] = print,
    ) -> None:
        self._corpus, self._plans, self._streams = corpus, plans, streams
        self._workers, self._note = workers, note
        self._ready = queue.Queue[tuple[Collated, Tensor] | BaseException | None](depth)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._produce, name="loader", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self._thread.join(JOIN_PATIENCE_S)
        if self._thread.is_alive():
            self._note(f"the data loader did not stop within {JOIN_PATIENCE_S:g} s; going on")

    def steps(self, waiting: SafePoint = lambda: None) -> Iterator[Step]:
        """On the device, in the plans' order. `waiting` is called while none is ready."""
        for collated, data in self._streams.upload(self._received(waiting)):
            yield Step.of(collated, data)

    def _received(self, waiting: SafePoint) -> Iterator[tuple[Collated, Tensor]]:
        while True:
            try:
                item = self._ready.get(timeout=_POLL_S)
            except queue.Empty:
                waiting()
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item

    def _produce(self) -> None:
        with contextlib.suppress(_Closed):
            try:
                if self._workers:
                    self._collate_in_workers()
                else:
                    for plan in self._plans:
                        self._deliver(collate(self._corpus, plan))
                self._put(None)
            except _Closed:
                raise
            except BaseException as error:
                self._put(error)

    def _collate_in_workers(self) -> None:
        setup = functools.partial(Collator, self._corpus.folder)
        with WorkerPool("loader", self._workers, setup, note=self._note) as pool:
            while plans := list(itertools.islice(self._plans, self._workers)):
                for collated in pool.map(plans, lambda done: self._check_open()):
                    self._deliver(collated)

    def _deliver(self, collated: Collated) -> None:
        self._put((collated, self._streams.pin(torch.from_numpy(collated.data))))

    def _put(self, item: tuple[Collated, Tensor] | BaseException | None) -> None:
        while True:
            self._check_open()
            with contextlib.suppress(queue.Full):
                return self._ready.put(item, timeout=_POLL_S)

    def _check_open(self) -> None:
        if self._closing.is_set():
            raise _Closed

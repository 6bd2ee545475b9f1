"""CUDA graphs that are checked before they are trusted, and given up when they fail."""

import contextlib
import gc
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from azsup.trainer import Job, TrainerError
from azsup_trainers.common.device import Compute

WARM_UP_CALLS = 3
CHECKED_CALLS = 2
MARKER = "no-cuda-graphs"
_MARKER_TEXT = "An attempt ended while capturing a CUDA graph. Delete this file to try again.\n"
# Kernels that sum in no fixed order differ a little from call to call. A fault differs wholly.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 0.05, 1e-6

Work = Callable[[], Tensor]
State = Callable[[], Iterable[Tensor]]


class Graphs:
    """Graphs that share one pool of memory, or each would keep a pass's activations for good.

    So call them on one stream, and use or copy a result before the next call of any of them.

    `give_up` hears the reason if they are turned off. `quiet` must return only when no other
    thread is using CUDA. `marker` is a file that exists while a graph is on trial.
    """

    def __init__(
        self,
        enabled: bool,
        give_up: Callable[[str], None] = print,
        quiet: Callable[[], None] = lambda: None,
        marker: Path | None = None,
    ) -> None:
        self.enabled, self._give_up, self._quiet, self.marker = enabled, give_up, quiet, marker
        # One for all, since cuBLAS keeps a workspace for every stream that it has run on.
        self._stream = torch.cuda.Stream() if enabled else None
        self._captured: weakref.WeakSet[Graphed] = weakref.WeakSet()

    def wrap(self, work: Work, state: State = tuple) -> "Graphed":
        """`work` reads tensors that stay at one address, waits for nothing and draws no random
        numbers. Its Python code is not replayed. `state` lists the tensors that it changes in
        place and reads again: weights, an optimiser's moments, running statistics.
        """
        return Graphed(self, work, state)

    @contextlib.contextmanager
    def _side_stream(self) -> Iterator[None]:
        assert self._stream is not None
        main = torch.cuda.current_stream()
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):  # A failed capture would not put `main` back.
            yield
        main.wait_stream(self._stream)

    def _capture(self, work: Work) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        self._quiet()
        # Held here, so that the pool outlives the capture's start.
        others = [each._graph for each in self._captured if each._graph is not None]
        graph, pool = torch.cuda.CUDAGraph(), others[0].pool() if others else None
        with _without_gc(), self._side_stream(), torch.cuda.graph(graph, pool, self._stream):
            result = work()
        return graph, result

    def _turn_off(self, reason: str) -> None:
        self.enabled = False
        for each in self._captured:
            each._graph = None
        self._give_up(reason)

    @contextlib.contextmanager
    def _on_trial(self) -> Iterator[None]:
        """If the process does not come out of this, the marker stays for the next attempt."""
        if self.marker is not None:
            with contextlib.suppress(OSError):  # A full disk is for the next save to report.
                self.marker.write_text(_MARKER_TEXT)
        failed = False
        try:
            yield
            torch.cuda.synchronize()
        except RuntimeError as error:
            failed = True
            raise TrainerError(
                "cuda_init",
                f"the GPU failed while a CUDA graph was on trial: {_first_line(error)}",
                "The next attempt runs without graphs",
                retry=True,
            ) from error
        finally:
            if self.marker is not None and not failed:
                self.marker.unlink(missing_ok=True)


class Graphed:
    """Stands in for its `work`: each call does it once.

    The first calls warm up. The next capture it, and compare replays with the work itself.
    """

    def __init__(self, graphs: Graphs, work: Work, state: State) -> None:
        self._graphs, self._work, self._state = graphs, work, state
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def __call__(self) -> Tensor:
        self._calls += 1
        if not self._graphs.enabled:
            return self._work()
        if self._calls <= WARM_UP_CALLS:
            with self._graphs._side_stream():
                result = self._work()
            result.record_stream(torch.cuda.current_stream())
            return result
        if self._graph is None or self._calls <= WARM_UP_CALLS + CHECKED_CALLS:
            with self._graphs._on_trial():
                return self._try()
        self._graph.replay()
        return self._result

    def _try(self) -> Tensor:
        """Replay, undo that, and do the work itself, whose outcome is the one that is kept."""
        state = [each.detach() for each in self._state()]
        before, problem = [each.clone() for each in state], None
        try:
            if self._graph is None:
                self._graph, self._result = self._graphs._capture(self._work)
                self._graphs._captured.add(self)
            self._graph.replay()
            replayed = [each.detach().clone() for each in (self._result, *state)]
        except RuntimeError as error:
            problem = f"a capture failed: {_first_line(error)}"
        for tensor, saved in zip(state, before, strict=True):
            tensor.copy_(saved)
        if problem is not None:
            self._graphs._turn_off(problem)
            return self._work()
        result = self._work()
        starts = [torch.zeros_like(result), *before]
        if not torch.stack(list(map(_agree, replayed, [result.detach(), *state], starts))).all():
            self._graphs._turn_off("a replay did not give the eager result")
        return result


def open_graphs(
    job: Job[Any], compute: Compute, quiet: Callable[[], None] = lambda: None
) -> Graphs:
    """As the setting `cuda_graphs` asks, unless an earlier attempt ended in a capture."""

    def give_up(reason: str) -> None:
        job.adjusted("cuda_graphs", False, f"{reason}; training goes on without graphs")

    marker = job.checkpoint_dir / MARKER
    enabled = bool(job.settings.cuda_graphs) and compute.is_cuda
    if enabled and marker.exists():
        enabled = False
        give_up(f"an earlier attempt ended in a capture, as {marker} records")
    return Graphs(enabled, give_up, quiet, marker)


def _agree(replayed: Tensor, eager: Tensor, before: Tensor) -> Tensor:
    """Measured against what the call changed, since one update hardly moves a weight."""
    replayed, eager, before = (each.float() for each in (replayed, eager, before))
    known = eager.isfinite()
    error, change = (torch.where(known, eager - each, 0).norm() for each in (replayed, before))
    allowed = _RELATIVE_ERROR * change.nan_to_num(0) + _ABSOLUTE_ERROR * eager.numel() ** 0.5
    agrees: Tensor = error <= allowed
    return agrees


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """Collecting an old graph during a capture would be a CUDA error."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _first_line(error: BaseException) -> str:
    """Of the first error: the end of a spoilt capture raises a second, which says nothing."""
    while isinstance(error.__context__, RuntimeError):
        error = error.__context__
    return str(error).strip().partition("\n")[0]

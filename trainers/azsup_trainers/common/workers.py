"""A pool of worker processes that outlive a phase, and are replaced when they die or stick."""

import contextlib
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, Self, TypeVar

from azsup_trainers.common.safe_points import Tick

Task = TypeVar("Task")
Result = TypeVar("Result")
Beat = Callable[[float], None]
"""Called by a task as it goes, with the work done since the last call (0 will do)."""

_POLL_S = 0.1
_START_PATIENCE_S = 300.0
_TRIES = 3


class WorkerError(RuntimeError):
    """A worker raised, or kept dying on one task. `error` is what it raised, if that is known."""

    def __init__(self, message: str, error: BaseException | None = None) -> None:
        super().__init__(message)
        self.error = error


class _Worker:
    """A fresh interpreter, never a fork: CUDA does not survive one."""

    def __init__(self, name: str, setup: bytes, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            main = "azsup_trainers.common.worker_main"
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", main, name, str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", **environment},
                process_group=0,  # Out of reach of a terminal's Ctrl-C.
            )
        self.connection = Connection(ours.detach())
        self.ready = False
        self.task: int | None = None
        self.done = 0.0
        self.silent_s = 0.0
        self.send(pickle.dumps(sys.path), setup)

    def send(self, *messages: bytes) -> None:
        """From a thread, since a stuck worker would block a large message for ever."""

        def write() -> None:
            with contextlib.suppress(OSError, TypeError):  # Its death shows on the reading side.
                for message in messages:
                    self.connection.send_bytes(message)

        self._sender = threading.Thread(target=write, daemon=True)
        self._sender.start()

    def end(self) -> None:
        self.process.kill()  # It holds nothing that needs saving.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=5)
        self._sender.join(timeout=1)
        self.connection.close()


class WorkerPool(Generic[Task, Result]):
    """Each worker calls `setup()` once, and then what that returns for each task.

    `setup`, tasks and results are pickled. A task must give the same result if it is run again.
    """

    def __init__(
        self,
        name: str,
        count: int,
        setup: Callable[[], Callable[[Task, Beat], Result]],
        *,
        stuck_after_s: float = 120.0,
        environment: Mapping[str, str] | None = None,
        note: Callable[[str], None] = print,
    ) -> None:
        self._name, self._stuck_after_s, self._note = name, stuck_after_s, note
        self._setup, self._environment = pickle.dumps(setup), environment or {}
        self._workers = [self._start() for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def close(self) -> None:
        for worker in self._workers:
            worker.process.kill()
        while self._workers:
            self._workers.pop().end()

    def map(self, tasks: Iterable[Task], tick: Tick = lambda done: None) -> list[Result]:
        """Results in the tasks' order. See `completed` for `tick`."""
        results = dict(self.completed(tasks, tick))
        return [results[index] for index in range(len(results))]

    def completed(
        self, tasks: Iterable[Task], tick: Tick = lambda done: None
    ) -> Iterator[tuple[int, Result]]:
        """(index, result) as each is ready.

        `tick` is called ten times a second or more with the work done since, which is negative
        when a worker's share is lost. It is the place for a safe point, and may raise.
        """
        messages = [pickle.dumps(task, protocol=5) for task in tasks]
        waiting, failures = deque(range(len(messages))), Counter[int | None]()
        for worker in self._workers:
            if worker.task is not None:  # Still busy with a call that was abandoned.
                self._replace(worker)
        remaining = len(messages)
        while remaining:
            for worker in self._workers:
                if waiting and worker.ready and worker.task is None:
                    worker.task, worker.done, worker.silent_s = waiting.popleft(), 0.0, 0.0
                    worker.send(messages[worker.task])
            started = time.monotonic()
            readable = wait([worker.connection for worker in self._workers], _POLL_S)
            # Capped, so that time spent frozen or paused does not count against a worker.
            waited_s = min(time.monotonic() - started, 2 * _POLL_S)
            done = 0.0
            for worker in list(self._workers):
                kind, content = self._hear(worker, worker.connection in readable, waited_s)
                if kind == "beat":
                    worker.done += content
                    done += content
                elif kind == "result" and worker.task is not None:
                    index, worker.task, worker.done = worker.task, None, 0.0
                    remaining -= 1
                    yield index, content
                elif kind == "lost":
                    done -= worker.done
                    self._recover(worker, content, waiting, failures)
            tick(done)

    def _hear(self, worker: _Worker, readable: bool, waited_s: float) -> tuple[str, Any]:
        if not readable:
            if worker.task is not None or not worker.ready:
                worker.silent_s += waited_s
            if worker.silent_s > (self._stuck_after_s if worker.ready else _START_PATIENCE_S):
                return "lost", f"was stuck for {worker.silent_s:.0f} s"
            return "nothing", None
        try:
            kind, content = pickle.loads(worker.connection.recv_bytes())
        except (EOFError, OSError):
            return "lost", "died"
        worker.silent_s, worker.ready = 0.0, True
        if kind == "error":
            trace, error = content
            raise WorkerError(f"a {self._name} worker failed:\n{trace.rstrip()}", error)
        return kind, content

    def _recover(
        self, worker: _Worker, how: str, waiting: deque[int], failures: Counter[int | None]
    ) -> None:
        failures[worker.task] += 1
        allowed = _TRIES if worker.task is not None else _TRIES * len(self._workers)
        self._replace(worker)
        what = f"{self._name} worker {worker.process.pid} {how}"
        if failures[worker.task] >= allowed:
            status = worker.process.returncode
            raise WorkerError(f"{what} (exit status {status}), and so did those before it")
        if worker.task is not None:
            waiting.appendleft(worker.task)
        self._note(f"{what}; a new one takes over its work")

    def _start(self) -> _Worker:
        return _Worker(self._name, self._setup, self._environment)

    def _replace(self, worker: _Worker) -> None:
        worker.end()
        self._workers[self._workers.index(worker)] = self._start()

"""Running steps one after another, each in a child, within a time limit for them all."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from azsup.hardware import processes
from gpu_check.plan import Step
from gpu_check.probe import DEADLINE_VARIABLE, READINGS_VARIABLE, ROOT, Reading, read_readings

State = Literal["done", "failed", "timed out", "interrupted", "not run"]

_RESERVE_S = 10.0  # For starting, the last clean-up and the table.
_KILL_PATIENCE_S = 3.0
_POLL_S = 0.05


@dataclass(frozen=True)
class Outcome:
    step: Step
    state: State
    seconds: float = 0.0
    log: Path | None = None
    readings: Mapping[str, Reading] = field(default_factory=dict)
    why: str = ""


def deadlines_s(shares: Sequence[float], limit_s: float) -> list[float]:
    """From the start. So a step may use what those before it left, but none of a later one's."""
    scale = (limit_s - min(_RESERVE_S, limit_s / 6)) / sum(shares)
    return [scale * total for total in itertools.accumulate(shares)]


def exit_status(outcomes: Sequence[Outcome]) -> int:
    states = {outcome.state for outcome in outcomes}
    return 130 if "interrupted" in states else 0 if states == {"done"} else 1


def run(
    steps: Sequence[Step], folder: Path, limit_s: float, environment: Mapping[str, str]
) -> list[Outcome]:
    started, outcomes, go_on = time.monotonic(), [], True
    ends_s = deadlines_s([step.share for step in steps], limit_s)
    with _noting_signals() as signals:
        for number, (step, end_s) in enumerate(zip(steps, ends_s, strict=True), 1):
            if not go_on:
                outcomes.append(Outcome(step, "not run"))
                continue
            _say(f"[{number}/{len(steps)}] {step.name}: ")
            outcome = _run_step(step, folder, started + end_s, environment, signals)
            _say(f"{outcome.state}, {outcome.seconds:.0f} s\n")
            outcomes.append(outcome)
            go_on = outcome.state != "interrupted" and not (
                step.vital and outcome.state == "failed"
            )
    return outcomes


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # The terminal may have gone.
        print(text, end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Noted, not raised, so that a second Ctrl-C cannot cut the clean-up short."""
    signals: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: signals.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
        if signal.getsignal(number) != signal.SIG_IGN  # As under nohup.
    }
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _run_step(
    step: Step, folder: Path, deadline: float, environment: Mapping[str, str], signals: list[int]
) -> Outcome:
    log, readings_file = folder / f"{step.name}.log", folder / f"{step.name}.jsonl"
    paths = [str(ROOT / "benchmarks"), environment.get("PYTHONPATH")]
    started = time.monotonic()
    with log.open("wb") as output:
        child = subprocess.Popen(
            step.command,
            cwd=ROOT,
            env={
                **environment,
                "PYTHONPATH": os.pathsep.join(filter(None, paths)),
                "PYTHONUNBUFFERED": "1",
                DEADLINE_VARIABLE: str(deadline),
                READINGS_VARIABLE: str(readings_file),
            },
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        while (code := child.poll()) is None and not signals and time.monotonic() < deadline:
            time.sleep(_POLL_S)
    finally:
        survivors = _kill_all(child, str(readings_file))
    readings = read_readings(readings_file)
    state, why = _judge(step, code, readings, interrupted=bool(signals))
    if survivors:
        why = f"{why} SIGKILL did not end pid {', '.join(map(str, survivors))}".strip()
        state = "failed" if state == "done" else state
    return Outcome(step, state, time.monotonic() - started, log, readings, why)


def _judge(
    step: Step, code: int | None, readings: Mapping[str, Reading], interrupted: bool
) -> tuple[State, str]:
    if interrupted:
        return "interrupted", ""
    if "error" in readings:
        return "failed", readings["error"].note.strip().partition("\n")[0]
    if code is None:
        return "timed out", f"To give it all the time: --only {step.name}"
    if code:
        return "failed", f"exit status {code}" if code > 0 else signal.strsignal(-code) or ""
    if missing := [row.key for row in step.rows if row.key not in readings]:
        return "failed", f"it did not report {', '.join(missing)}"
    return "done", ""


def _kill_all(child: subprocess.Popen[bytes], mark: str) -> list[int]:
    """The pids that would not die, as one stuck in the driver may not.

    Keepers detach themselves, so a step's processes are known by their environment.
    """
    give_up_at = time.monotonic() + _KILL_PATIENCE_S
    while True:
        roots = processes.carrying(READINGS_VARIABLE, mark)
        if child.poll() is None and (own := processes.look(child.pid)):
            roots.append(own)
        left = processes.with_descendants(roots)
        if not left or time.monotonic() > give_up_at:
            child.poll()
            return [process.pid for process in left]
        for process in left:
            processes.send(process.identity, signal.SIGKILL)
        time.sleep(_POLL_S)

"""From how an attempt ended to its cause. Pure."""

import re
import signal
from dataclasses import dataclass, replace

from azsup.keeper.diagnosis import causes
from azsup.runs.snapshot import Cause

_PREFIX = re.compile(r"^(\[(rank|default)\d+\]: ?)+")
_TRACEBACK = "Traceback (most recent call last):"
_CHAINED = ("During handling of the above", "The above exception was the direct", "Original Trace")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(Error|Exception|Interrupt|Quit|Exit)\b")
_LAUNCHERS = re.compile(r"ChildFailedError|CalledProcessError|ProcessExitedException")
_KILLED = re.compile(r"killed by signal: Killed|exitcode *: -9|SIGKILL|exit status -9|\bKilled\b")
_PROGRESS = re.compile(
    r"(?i)\b(step|iter\w*|epoch|loss)\W{1,3}\d|recover|continu|retrying|skipping"
)
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_LAST_WORDS = 6
_EVIDENCE_LINES = 8


@dataclass(frozen=True)
class Death:
    status: int  # Negative for a signal.
    lines: list[str]  # The end of the attempt's output.
    reported: Cause | None = None
    oom_killed: bool = False  # The kernel killed something here for memory during the attempt.
    disk_full: bool = False
    non_finite: str | None = None


def diagnose(death: Death) -> Cause | None:
    """None if it succeeded: what a run printed on the way is never held against it."""
    if death.status == 0:
        return None
    lines = _without_exit_noise([_PREFIX.sub("", line) for line in death.lines])
    if death.reported:
        fix = death.reported.fix or causes.usual_fix(death.reported.kind)
        return replace(death.reported, fix=fix, evidence=lines[-1:])
    # A shell reports its child's signal as 128 + N.
    number = -death.status if death.status < 0 else death.status - 128
    # Killed from outside, a process has no last words: what it printed came before.
    silent = number in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    final = [] if silent else _final_report(lines)
    if death.oom_killed and (number == signal.SIGKILL or any(map(_KILLED.search, final))):
        return causes.HOST_OOM.cause(
            [*final[-2:], "the kernel's count of out-of-memory kills went up"]
        )
    for known in causes.KNOWN:
        for index in reversed(range(len(final))):
            # Indented lines of a traceback are source code, which may mention anything.
            if not final[index].startswith("    ") and known.matches(final[index]):
                return known.cause(_evidence(final[: index + 1]), final[index])
    evidence = _evidence(final or lines)
    if death.disk_full and not silent:  # Its last words could not be written either.
        return causes.DISK_FULL.cause(evidence)
    if number in signal.valid_signals() and (death.status < 0 or number < 32):
        return _signal_cause(number, evidence)
    if (raised := _exception_line(final)) is not None:
        return causes.UNCAUGHT.cause(_evidence(final[: raised + 1]), final[raised])
    if death.non_finite:
        return causes.NON_FINITE.cause(evidence, death.non_finite)
    known = causes.BAD_USAGE if death.status in (2, 126, 127) else causes.EXITED
    return known.cause(evidence, str(death.status))


def _without_exit_noise(lines: list[str]) -> list[str]:
    """Drop what is printed on the way out: wandb's summary, and errors in `__del__` or atexit."""
    kept, ignoring = [], False
    for line in lines:
        if line.startswith("Exception ignored"):
            ignoring = True
        elif ignoring:
            ignoring = line.startswith((" ", _TRACEBACK))  # Up to and with the exception's line.
        elif line.strip() and not line.startswith("wandb:"):
            kept.append(line)
    return kept


def _final_report(lines: list[str]) -> list[str]:
    """The lines that tell of the death: the last traceback if the output ends with it."""
    starts = [index for index, line in enumerate(lines) if line.endswith(_TRACEBACK)]
    if not starts:
        return _last_words(lines)
    start = starts.pop()
    raised = next((i for i in range(start + 1, len(lines)) if lines[i][0] != " "), len(lines) - 1)
    if _LAUNCHERS.search(lines[raised]):
        # torchrun and the like only pass on a failure that their child has printed above.
        above = [line for line in lines[:start] if "torch/distributed/" not in line]
        return _final_report(above) + lines[raised:]
    if _carried_on(lines[raised + 1 :]):
        return _last_words(lines[raised + 1 :])
    while starts and any(line.startswith(_CHAINED) for line in lines[start - 1 : start + 1]):
        start = starts.pop()
    return lines[start:]


def _carried_on(after: list[str]) -> bool:
    # One progress bar may be redrawn as the interpreter exits.
    return len(after) > 60 or any(_PROGRESS.search(line) for line in after if "%|" not in line)


def _last_words(lines: list[str]) -> list[str]:
    """The last few lines, back to the last sign that training was still going on."""
    words = lines[-_LAST_WORDS:]
    aborted = [i for i, line in enumerate(lines[-80:]) if line.startswith("terminate called")]
    if aborted:  # A C++ exception: its message stands above a long list of frames.
        return lines[-80:][aborted[-1] :]
    for index in reversed(range(len(words) - 1)):
        if _PROGRESS.search(words[index]):
            return words[index + 1 :]
    return words


def _exception_line(final: list[str]) -> int | None:
    in_traceback = [i for i in range(1, len(final)) if final[i - 1].startswith("  ")]
    raised = [
        i for i in in_traceback if final[i][0] != " " and any(_TRACEBACK in s for s in final[:i])
    ]
    named = [i for i in raised if _EXCEPTION.match(final[i]) and not _LAUNCHERS.search(final[i])]
    return named[-1] if named else raised[0] if raised else None


def _evidence(lines: list[str]) -> list[str]:
    return [line[:400] for line in lines[-_EVIDENCE_LINES:]]


def _signal_cause(number: int, evidence: list[str]) -> Cause:
    name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
    return (causes.CRASHED if number in _CRASHES else causes.KILLED).cause(evidence, name)

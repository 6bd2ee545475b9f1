"""From how an attempt ended to its cause, which is its first failure. Pure."""

import re
import signal
from dataclasses import dataclass, replace

from azsup.keeper.diagnosis import causes
from azsup.keeper.diagnosis.failures import Failure, Transcript, read_failures
from azsup.keeper.diagnosis.launchers import Exit, as_signal, reported_exits
from azsup.keeper.diagnosis.suspects import Suspect, identify, recognise
from azsup.runs.snapshot import Cause

_KILLED = re.compile(r"killed by signal: Killed|SIGKILL|\bKilled\b")
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_EVIDENCE_LINES = 8
_MOST_LINES_AFTER = 60
_PEERS_LINES = 16  # Of progress, which the other ranks may print before they miss the failed one.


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
    transcript = read_failures(death.lines)
    if death.reported:
        fix = death.reported.fix or causes.usual_fix(death.reported.kind)
        return replace(death.reported, fix=fix, evidence=transcript.lines[-1:])
    exits = reported_exits(transcript.lines)
    own = Exit(death.status, None, "")
    # Killed from outside, a process has no last words: what it printed came before.
    silent = as_signal(death.status) in _FROM_OUTSIDE and not exits
    signalled = _first_signalled([*exits, own])
    killed = signalled is not None and as_signal(signalled.status) in _FROM_OUTSIDE
    suspects = [] if silent else _suspects(transcript, exits, killed)
    first = _first_failure(suspects, several=bool(exits))
    ranks = {each.rank for each in exits if each.rank is not None}
    rank = ranks.pop() if len(ranks) == 1 else None

    if first and not first.known.follows:
        return _cause_of(first, rank)
    if death.oom_killed and _saw_sigkill(signalled, suspects):
        told = [each for each in (first and first.line, signalled and signalled.line) if each]
        evidence = _evidence([*told, "the kernel's count of out-of-memory kills went up"])
        return _of_rank(causes.HOST_OOM.cause(evidence), signalled and signalled.rank)
    if not killed and (said := recognise(transcript.last_words)) and not said[0].follows:
        return _of_rank(said[0].cause(_evidence(transcript.last_words), said[1]), rank)
    if death.disk_full and not killed:  # Its last words could not be written either.
        return causes.DISK_FULL.cause(_evidence(transcript.lines))
    if signalled and not (first and _aborted_by(first, signalled)):
        return _signal_cause(signalled, transcript)
    return _without_a_first_failure(death, transcript, first, exits)


def _without_a_first_failure(
    death: Death, transcript: Transcript, follower: Suspect | None, exits: list[Exit]
) -> Cause:
    ranked = next((each for each in exits if each.rank is not None), None)
    if follower and follower.known is not causes.CHILD_FAILED:
        # A rank that left with no word of its own is why the others lost it.
        quiet = ranked and follower.failure.rank not in (None, ranked.rank)
        if not (quiet and follower.known is causes.PEER_GONE):
            return _cause_of(follower)
    evidence = _evidence([*transcript.last_words, ranked.line] if ranked else transcript.lines)
    if said := recognise(transcript.last_words):
        return said[0].cause(evidence, said[1])
    if death.non_finite:
        return causes.NON_FINITE.cause(evidence, death.non_finite)
    if follower and not ranked:
        return _cause_of(follower)
    status = ranked.status if ranked else death.status
    known = causes.BAD_USAGE if status in (2, 126, 127) else causes.EXITED
    return _of_rank(known.cause(evidence, str(status)), ranked and ranked.rank)


def _suspects(transcript: Transcript, exits: list[Exit], killed: bool) -> list[Suspect]:
    """The failures that the run did not get over."""

    def is_final(failure: Failure) -> bool:
        # torch puts the rank before a traceback only if nothing caught it.
        among_peers = failure.rank is not None or (bool(exits) and not killed)
        if among_peers or failure.origin == "native":
            return failure.progress_after <= _PEERS_LINES
        return not failure.progress_after and failure.lines_after <= _MOST_LINES_AFTER

    final = [identify(failure) for failure in transcript.failures if is_final(failure)]
    surer = [each for each in final if _is_surely_fatal(each.failure)]
    return surer if any(not each.known.follows for each in surer) else final


def _is_surely_fatal(failure: Failure) -> bool:
    return failure.rank is not None or failure.origin == "native" or not failure.progress_after


def _first_failure(suspects: list[Suspect], several: bool) -> Suspect | None:
    """Of several processes, the one that failed first. Of one, what it did not catch."""
    own = [each for each in suspects if not each.known.follows]
    tracebacks = [each for each in own if each.failure.origin == "traceback"]
    ranked = [each for each in tracebacks if each.failure.rank is not None]
    uncaught = ranked or (tracebacks if several else tracebacks[-1:])
    native = [each for each in own if each.failure.origin == "native"]
    if uncaught or native:
        return min(uncaught + native, key=lambda each: each.failure.at)
    followers = sorted(
        (each for each in suspects if each.known.follows),
        key=lambda each: (each.known is causes.CHILD_FAILED, each.known is causes.PEER_GONE),
    )
    return next(iter(own + followers), None)


def _first_signalled(exits: list[Exit]) -> Exit | None:
    """A launcher ends the other ranks with SIGTERM, so that counts only if it is all there is."""
    ended = [each for each in exits if as_signal(each.status)]
    others = [each for each in ended if as_signal(each.status) != signal.SIGTERM]
    if not others and any(each.rank is not None and each not in ended for each in exits):
        return None
    by_watchdog_last = sorted(others, key=lambda each: as_signal(each.status) == signal.SIGABRT)
    return next(iter(by_watchdog_last or ended), None)


def _saw_sigkill(signalled: Exit | None, suspects: list[Suspect]) -> bool:
    if signalled and as_signal(signalled.status) == signal.SIGKILL:
        return True
    return any(_KILLED.search(line) for each in suspects for line in each.failure.said)


def _aborted_by(follower: Suspect, signalled: Exit) -> bool:
    """NCCL's watchdog ends a rank that has waited too long with SIGABRT."""
    return follower.failure.origin == "native" and as_signal(signalled.status) == signal.SIGABRT


def _cause_of(suspect: Suspect, rank: int | None = None) -> Cause:
    failure, line = suspect.failure, suspect.line
    is_shown = any(each in line for each in failure.shown[-1:])
    evidence = _evidence(failure.shown if is_shown else [*failure.shown, line])
    cause = suspect.known.cause(evidence, line)
    return _of_rank(cause, rank if failure.rank is None else failure.rank)


def _signal_cause(signalled: Exit, transcript: Transcript) -> Cause:
    number = as_signal(signalled.status)
    name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
    words = [line for line in transcript.last_words if line.strip() != signalled.line]
    evidence = _evidence([*words, signalled.line] if signalled.line else transcript.lines)
    known = causes.CRASHED if number in _CRASHES else causes.KILLED
    return _of_rank(known.cause(evidence, name), signalled.rank)


def _of_rank(cause: Cause, rank: int | None) -> Cause:
    if rank is None:
        return cause
    rest = cause.message[2:] if cause.message.startswith("it ") else f": {cause.message}"
    return replace(cause, message=f"rank {rank}{rest}")


def _evidence(lines: list[str]) -> list[str]:
    return [line[:400] for line in lines[-_EVIDENCE_LINES:]]

"""Who has what a queued run is waiting for."""

from collections import Counter

from azsup.runs.snapshot import State
from azsup.runs.status import RunStatus
from azsup.tui.cells import Line, joined, span
from azsup.tui.sources.machine import is_local
from azsup.tui.view_state import ViewState
from azsup.units import format_bytes, format_duration

_MOST_LINES = 4


def holders(view: ViewState, status: RunStatus) -> list[Line]:
    """A line for each GPU that is in use, or one for the runs that have the queue's CPUs."""
    placement = status.spec.placement
    if not (placement.queue and is_local(status)) or status.snapshot.claims:
        return []
    claimants = [
        run
        for run in view.runs.values()
        if run.snapshot.claims
        and is_local(run)
        and (run.snapshot.live_attempt or run.state is State.STARTING)
    ]
    if not placement.gpus:
        on_cpus = [run for run in claimants if not run.spec.placement.gpus]
        return [joined([_run(run) for run in on_cpus], ", ")] if on_cpus else []
    lines = []
    for gpu in view.machine.gpus:
        held = Counter(
            {(run.name, True): 0 for run in claimants if gpu.uuid in run.snapshot.claims}
        )
        held.update(view.machine.held_on(gpu))
        parts = [
            _run(view.runs[name], used) if is_run and name in view.runs else _other(name, used)
            for (name, is_run), used in held.most_common()
        ]
        if not parts and gpu.processes is None and gpu.used_bytes:
            parts = [_other("processes that NVML does not list", gpu.used_bytes)]
        lines += [[span(f"GPU {gpu.index}: ", "muted"), *joined(parts, ", ")]] if parts else []
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [[span("5 shows the other GPUs", "muted", ("view", "Machine"))]]
    return lines


def _run(run: RunStatus, used_bytes: int = 0) -> Line:
    facts = [format_bytes(used_bytes)] if used_bytes else []
    facts += [] if run.eta_s is None else [f"ETA {format_duration(round(run.eta_s))}"]
    facts += ["paused"] if run.state is State.PAUSED else []
    return [span(run.name, "accent"), span(f" ({', '.join(facts)})" * bool(facts), "muted")]


def _other(name: str, used_bytes: int) -> Line:
    return [span(name, "warn"), span(f" {format_bytes(used_bytes)}" * bool(used_bytes), "muted")]

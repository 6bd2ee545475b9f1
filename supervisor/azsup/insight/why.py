"""Where a run's time goes, and what holds it back."""

import shlex
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from azsup.insight.facts import LEAST_SAMPLES, SLOW_START_S, Facts, Record, read_record
from azsup.insight.findings import Finding
from azsup.insight.samples import OUTSIDE, is_warm_up
from azsup.insight.stretches import Stretch, by_phase, whole
from azsup.insight.verdicts import judge
from azsup.insight.verdicts.cpu import fills_cpus, keeps_gpu_busy, use
from azsup.keeper.telemetry.usage import seconds_by_phase
from azsup.runs.status import RunStatus
from azsup.units import UNKNOWN, format_duration, format_percent

Verdict = Literal["slow", "fine", "unknown"]
PHASE_COLUMNS = ("PHASE", "TIME", "SHARE", "CPUS", "GPU")


@dataclass(frozen=True)
class PhaseUse:
    name: str
    seconds: float
    warm_up: bool
    share: float | None  # Of the time after warm-up.
    cpu_percent: float | None  # 100 is one core.
    gpu_percent: float | None


@dataclass(frozen=True)
class Explanation:
    verdict: Verdict
    summary: str  # The first finding's title, or why there is none.
    phases: tuple[PhaseUse, ...]  # The longest first, and warm-up last.
    findings: tuple[Finding, ...]
    cpus: float | None  # Usable by the run.

    def cells(self, phase: PhaseUse) -> list[str]:
        """A row of the table of phases, under `PHASE_COLUMNS`."""
        cpus = f" of {self.cpus:.3g}" if self.cpus else ""
        return [
            phase.name,
            format_duration(phase.seconds),
            "warm-up" if phase.warm_up else format_percent(phase.share and 100 * phase.share),
            UNKNOWN if phase.cpu_percent is None else f"{phase.cpu_percent / 100:.1f}{cpus}",
            format_percent(phase.gpu_percent),
        ]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def explain(status: RunStatus) -> Explanation:
    """Reads about a megabyte at most, however long the run."""
    record = read_record(status)
    facts, phases = record.facts, _phases(status, record)
    cpus = record.samples[-1].host["cpus"] if record.samples else None
    if len(facts.samples) < LEAST_SAMPLES:
        why = "it ran too briefly" if status.state.ended else "it has not yet run long enough"
        return Explanation("unknown", f"Cannot tell: {why} after warm-up", phases, (), cpus)
    findings = tuple(replace(each, command=_command(each, status)) for each in judge(facts))
    if findings:
        snapshot, young = status.snapshot, status.elapsed_s < SLOW_START_S
        silent = not (snapshot.metrics or snapshot.progress or len(phases) > 1 or snapshot.phase)
        doubt = " (but it may only have been starting)" if young and silent else ""
        return Explanation("slow", findings[0].title + doubt, phases, findings, cpus)
    return Explanation(*_without_findings(facts), phases, (), cpus)


def _without_findings(facts: Facts) -> tuple[Verdict, str]:
    run = whole(facts.samples)
    figures, on_gpu = " and ".join(use(run)), run.gpu("util_percent") is not None
    if keeps_gpu_busy(run) or (fills_cpus(run) and not on_gpu):
        return "fine", f"Nothing is wrong: {figures}"
    if (run.host("cpu_percent") or 0) < 50:
        waits = "It mostly waits, perhaps for a network, a lock or a sleep"
        return "unknown", f"Cannot tell: {figures}. {waits}"
    return "unknown", f"Cannot tell: {figures}, and no one cause stands out"


def _phases(status: RunStatus, record: Record) -> tuple[PhaseUse, ...]:
    seconds = seconds_by_phase(status.snapshot, status.elapsed_s)
    stretches = {stretch.name: stretch for stretch in by_phase(record.samples)}
    outside_s = status.elapsed_s - sum(seconds.values()) - record.warm_up_s
    if not seconds:
        seconds = {"run": outside_s}
        stretches = {"run": whole(record.facts.samples)} if record.facts.samples else {}
    elif outside_s >= 0.1 * status.elapsed_s:
        seconds["other"] = seconds.get("other", 0.0) + outside_s
        stretches |= {"other": stretches[OUTSIDE]} if OUTSIDE in stretches else {}
    if record.warm_up_s:
        seconds["start"] = seconds.get("start", 0.0) + record.warm_up_s
    working_s = sum(each for name, each in seconds.items() if not is_warm_up(name))
    rows = [_row(name, each, working_s, stretches.get(name)) for name, each in seconds.items()]
    return tuple(sorted(rows, key=lambda row: (row.warm_up, -row.seconds)))


def _row(name: str, seconds: float, working_s: float, stretch: Stretch | None) -> PhaseUse:
    share = seconds / working_s if working_s and not is_warm_up(name) else None
    cpu = gpu = None
    if stretch:
        cpu, gpu = stretch.host("cpu_percent"), stretch.gpu("util_percent")
        cpu = cpu and min(cpu, 100 * max(sample.host["cpus"] for sample in stretch.samples))
    return PhaseUse(name, seconds, is_warm_up(name), share, cpu, gpu)


def _command(finding: Finding, status: RunStatus) -> str | None:
    if not finding.settings:
        return None
    name, pairs = shlex.quote(status.name), [f"{k}={v}" for k, v in finding.settings.items()]
    resume = f"azsup resume {name} " + " ".join(f"--set {pair}" for pair in pairs)
    if status.state.ended:
        return resume
    if all(key in status.spec.display.live for key in finding.settings):
        return f"azsup set {name} {' '.join(pairs)}"
    return f"azsup stop {name} && {resume}"

"""Verdicts on what the probe has measured: the parts of a step, the ranks, and the whole run."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence

from azsup.insight.facts import LEAST_SAMPLES, Facts
from azsup.insight.findings import Finding
from azsup.insight.steps import SlowRank, Steps
from azsup.insight.stretches import whole
from azsup.insight.verdicts.cpu import fills_cpus, use, workers_that_fit
from azsup.units import format_duration, format_step_time

LEAST_STEPS = 5
_DATA_SHARE, _OTHER_SHARE, _OPTIMIZER_SHARE, _SAVING_SHARE = 0.25, 0.35, 0.45, 0.1
_ROLLOUT_SHARE, _FAIR_SAVING_SHARE = 0.6, 0.02
_EVALUATION_SHARE, _LOST_SHARE = 0.3, 0.1
_LONG_ENOUGH_S = 60.0
# What samples of CPU use suggest where the probe knows better.
_ABOUT_DATA = ("waiting_for_data", "too_few_workers")
PART_WORDS = {
    "data": "data loading",
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the optimiser",
    "saving": "saving",
    "other": "the rest of the loop",
}


def with_measured(
    guessed: Sequence[Finding], steps: Steps | None, slow: SlowRank | None, facts: Facts
) -> list[Finding]:
    """The measured findings first, and then those from samples that they do not contradict."""
    measured = [slow_rank(slow)] if slow else []
    if steps is None or steps.count < LEAST_STEPS:
        return [*measured, *guessed]
    parts = sorted(_of_parts(steps, facts), key=lambda found: -found[0])
    measured += [finding for _, finding in parts]
    settled = {finding.kind for finding in measured}
    if steps.num_workers is not None:
        settled |= {*_ABOUT_DATA, *(["one_busy_core"] if parts or steps.on_gpu else [])}
    return [*measured, *(each for each in guessed if each.kind not in settled)]


def _of_parts(steps: Steps, facts: Facts) -> Iterator[tuple[float, Finding]]:
    """Each with its share of a step."""
    has_loader = steps.num_workers is not None
    if (share := steps.share("data")) >= (_DATA_SHARE if has_loader else _ROLLOUT_SHARE):
        yield share, _slow_loader(steps, facts) if has_loader else _slow_rollouts(steps)
    if (share := steps.share("saving")) >= _SAVING_SHARE and steps.saves:
        factor = min(100, math.ceil(share / _FAIR_SAVING_SHARE))
        advice = f"Save {factor} times less often, or to a faster disk"
        yield share, _finding("checkpoints", steps, "saving", advice)
    if (share := steps.share("other")) >= _OTHER_SHARE:
        advice = "Look at what the loop does between steps: logging, metrics, copies or sleeps"
        if not has_loader:
            advice = "With no DataLoader, making batches counts here. Make them ahead, in workers"
        yield share, _finding("slow_loop", steps, "other", advice)
    if (share := steps.share("optimizer")) >= _OPTIMIZER_SHARE:
        advice = "Give the optimiser fused=True, or use larger batches. Clipping counts here too"
        yield share, _finding("slow_optimizer", steps, "optimizer", advice)


def _finding(
    kind: str, steps: Steps, part: str, advice: str, remark: str = "", more: Sequence[str] = ()
) -> Finding:
    taken, total = (format_step_time(steps.seconds[each]) for each in (part, "total"))
    what = PART_WORDS[part]
    title = f"{what[0].upper()}{what[1:]} takes {steps.share(part):.0%} of each step{remark}"
    return Finding(kind, title, (f"{taken} of {total}, over {steps.count:,} steps", *more), advice)


def _slow_loader(steps: Steps, facts: Facts) -> Finding:
    workers = steps.num_workers or 0
    run = whole(facts.samples) if len(facts.samples) >= LEAST_SAMPLES else None
    count = workers_that_fit(run, workers) if run else min(8, os.cpu_count() or 1)
    kind, advice = "too_few_workers", f"Give the DataLoader num_workers={max(count, workers + 1)}"
    if workers and run and fills_cpus(run):
        kind = "waiting_for_data"
        advice = "The CPUs are full. Give it more, or prepare the data once, ahead of time"
    remark = f", and the DataLoader has num_workers={workers}"
    return _finding(kind, steps, "data", advice, remark, use(run) if run else ())


def _slow_rollouts(steps: Steps) -> Finding:
    advice = "That is the collection of rollouts. Step more environments at once, or faster ones"
    return _finding("waiting_for_data", steps, "data", advice)


def slow_rank(slow: SlowRank) -> Finding:
    evidence = [f"the other ranks wait for it for about {slow.waiting_share:.0%} of the time"]
    if slow.part and slow.seconds is not None and slow.others_seconds is not None:
        own, others = format_step_time(slow.seconds), format_step_time(slow.others_seconds)
        evidence.append(f"{PART_WORDS[slow.part]} takes it {own} a step, and the others {others}")
    return Finding(
        "slow_rank",
        f"Rank {slow.rank} is slower than the others" + (f", at {slow.line}" if slow.line else ""),
        tuple(evidence),
        "Look for work that only this rank does, for larger samples in its shard, and at its GPU",
    )


def of_account(seconds: Mapping[str, float]) -> Iterator[Finding]:
    at_work_s = seconds["total"] - seconds["queued"] - seconds["paused"]
    for kind, name, least, title, advice in (
        (
            "evaluation",
            "evaluation",
            _EVALUATION_SHARE,
            "Evaluation takes {:.0%} of the run",
            "Evaluate less often, on fewer samples, or in larger batches",
        ),
        (
            "lost_work",
            "lost",
            _LOST_SHARE,
            "Restarts have lost {:.0%} of the run",
            "Save more often, and have the script resume from its checkpoint (see --resume-args)",
        ),
    ):
        if at_work_s >= _LONG_ENOUGH_S and seconds[name] >= least * at_work_s:
            took = f"{format_duration(seconds[name])} of {format_duration(at_work_s)}"
            yield Finding(kind, title.format(seconds[name] / at_work_s), (took,), advice)

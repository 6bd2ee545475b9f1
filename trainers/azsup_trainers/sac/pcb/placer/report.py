"""What `azsup sac place` was asked and what came of it, and how the user is told."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from azsup_trainers.sac.pcb.board import Board
from azsup_trainers.sac.pcb.placer import placement
from azsup_trainers.sac.pcb.placer.rollouts import Placement
from azsup_trainers.sac.pcb.wording import listed


@dataclass(frozen=True)
class Request:
    run: str
    source: Path
    out: Path
    polish: bool
    gap: float | None
    locks: list[str]
    tries: int
    seed: int
    as_json: bool

    @property
    def picture(self) -> Path:
        return self.out.with_suffix(".svg")


@dataclass(frozen=True)
class Outcome:
    board: Board
    before: Placement
    by_policy: Placement
    after: Placement
    keeps_gap: bool


def _described(layout: Placement) -> str:
    counts = ((layout.overlaps, "overlapping pair", ""), (layout.outside, "part", " outside"))
    faults = [f"{n} {noun}{'s' * (n != 1)}{rest}" for n, noun, rest in counts if n]
    return f"{layout.hpwl:.2f} mm" + (f" ({', '.join(faults)})" if faults else "")


def captioned(outcome: Outcome, which: str) -> tuple[str, np.ndarray]:
    layout = outcome.before if which == "before" else outcome.after
    return f"{outcome.board.name[:32]}, {which}: {_described(layout)}", layout.poses


def totals(outcomes: list[Outcome]) -> dict[str, float]:
    return {
        "hpwl_before": round(sum(each.before.hpwl for each in outcomes), 6),
        "hpwl_after": round(sum(each.after.hpwl for each in outcomes), 6),
        "overlaps": sum(each.after.overlaps for each in outcomes),
        "outside": sum(each.after.outside for each in outcomes),
    }


def report(outcomes: list[Outcome], request: Request) -> Iterator[str]:
    for each in outcomes:
        board = each.board
        yield f"{board.name}: {len(board.movable)} of {len(board.parts)} parts are movable"
        yield f"  wirelength before  {_described(each.before)}"
        if request.polish:
            yield f"  by the policy      {_described(each.by_policy)}"
        yield f"  after              {_described(each.after)}"
    yield f"wrote {request.out} and {request.picture}"


def remarks(outcome: Outcome, request: Request, gap: float) -> Iterator[str]:
    board = outcome.board
    wired = {part for net in board.signal_nets().values() for part, _ in net}
    if loose := [board.parts[part].name for part in board.movable if part not in wired]:
        yield f"note: with no signal net, these go wherever there is room: {listed(loose)}"
    overhanging = placement.overhanging(board)
    hint = f"--lock {shlex.quote(','.join(overhanging))}"
    if outcome.after.legal:
        if overhanging:
            yield f"note: {listed(overhanging)} overhung the edge. If that is meant, add {hint}"
        if not outcome.keeps_gap:
            yield f"warning: {board.name}: nothing overlaps, but a gap of {gap} mm was not reached"
    elif request.polish:
        fix = "Enlarge the outline, or --lock parts that are meant to overlap"
        if overhanging:
            fix = f"If {listed(overhanging)} should overhang the edge as before, add {hint}"
        yield f"error: found no legal layout for {board.name}; the nearest is written. {fix}"
    else:
        yield f"warning: the policy found no legal layout for {board.name}. Leave out --no-polish"

"""`azsup sac place`: from a file to a file."""

import json
import math
import os
import sys

import numpy as np
import torch

from azsup.trainer import UserError
from azsup_trainers.common.checkpoint import open_best
from azsup_trainers.common.command_line import progress_bar
from azsup_trainers.common.safe_points import Tick
from azsup_trainers.sac import PCB
from azsup_trainers.sac.checkpoints import TRAINER, read_weights
from azsup_trainers.sac.pcb import drawing
from azsup_trainers.sac.pcb.board import Board
from azsup_trainers.sac.pcb.formats.files import BoardFile, read_boards, write_atomically
from azsup_trainers.sac.pcb.placer import placement, report
from azsup_trainers.sac.pcb.placer.report import Outcome, Request
from azsup_trainers.sac.pcb.placer.rollouts import measure
from azsup_trainers.sac.pcb.wording import listed
from azsup_trainers.sac.policy import Actor
from azsup_trainers.sac.task import Policy


def open_policy(run: str) -> tuple[Policy, float]:
    """A run's best policy, and the gap that it was trained for."""
    checkpoint = open_best(run, TRAINER)
    if (env := checkpoint.settings["env"]) != PCB:
        raise UserError(f"{run} was trained on {env}. Train one with: azsup run sac --set env=pcb")
    torch.set_num_threads(1)  # The batches are tiny.
    return Actor.from_weights(read_weights(checkpoint)).act, checkpoint.settings["gap"]


def place_file(request: Request) -> int:
    """Returns the exit status."""
    file = read_boards(request.source)
    _check(request, file)
    policy, trained_gap = open_policy(request.run)
    gap = trained_gap if request.gap is None else request.gap
    boards = [placement.with_locks(board, request.locks) for board in file.boards]
    with progress_bar("placing", len(boards) * (1 + request.polish)) as tick:
        outcomes = [_place(board, policy, gap, request, tick) for board in boards]
    layouts = [each.after.poses for each in outcomes]
    rows = [
        (
            each.board,
            [report.captioned(each, "before"), report.captioned(each, "after")],
        )
        for each in outcomes
    ]
    try:
        write_atomically(request.out, file.content(layouts))
        write_atomically(request.picture, drawing.svg(rows))
    except OSError as error:
        raise UserError(f"cannot write in {request.out.parent}: {error.strerror}") from None

    print(
        json.dumps(report.totals(outcomes))
        if request.as_json
        else "\n".join(report.report(outcomes, request))
    )
    remarks = [f"note: {note}" for note in file.document.notes]
    remarks += [remark for each in outcomes for remark in report.remarks(each, request, gap)]
    remarks += [f"warning: {warning}" for warning in file.document.warnings(layouts)]
    sys.stdout.flush()
    sys.stderr.writelines(f"{remark}\n" for remark in remarks)
    return int(request.polish and not all(each.after.legal for each in outcomes))


def _check(request: Request, file: BoardFile) -> None:
    out, suffix = request.out, file.document.suffix
    if out.is_dir() or not out.parent.is_dir():
        raise UserError(f"--out {out} is not a file in a folder that exists")
    if not os.access(out.parent, os.W_OK):
        raise UserError(f"--out {out} is in a folder that you cannot write in")
    for path in (out, request.picture):
        if path.exists() and path.samefile(request.source):
            raise UserError(f"{path} is the board itself, which is never overwritten. Change --out")
    if out.suffix.lower() in {".svg", ".pcb", ".kicad_pcb"} - {suffix}:
        raise UserError(f"--out {out}: a board is written as it was read, so end it in {suffix}")
    if request.gap is not None and math.isnan(request.gap):
        raise UserError("--gap needs a number of mm, such as 0.2")
    names = {part.name for board in file.boards for part in board.parts}
    for pattern in request.locks:
        if not any(placement.matches(name, [pattern]) for name in names):
            raise UserError(
                f"--lock {pattern} matches no part. There are: {listed(sorted(names), 40)}"
            )


def _place(board: Board, policy: Policy, gap: float, request: Request, tick: Tick) -> Outcome:
    before = measure(board, board.poses)
    if not board.movable:
        return Outcome(board, before, before, before, keeps_gap=True)
    rng = np.random.default_rng(request.seed)
    proposed = placement.by_policy(board, policy, gap, request.tries, rng, tick)
    if not request.polish:
        return Outcome(board, before, proposed[0], proposed[0], keeps_gap=True)
    # The board's own layout competes too, so that a good one is never made worse.
    starts = [proposed[0].poses, board.poses, *(each.poses for each in proposed[1:])]
    best = placement.best_polished(board, starts, gap, rng, tick)
    spaced = [each for each in (before, best) if measure(board, each.poses, gap).legal]
    best = min(spaced or (before, best), key=lambda each: each.rank)
    return Outcome(board, before, proposed[0], best, keeps_gap=bool(spaced))

"""A sweep: one run for each point of a grid, under a group's name."""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from azsup.errors import UserError
from azsup.launch.plans import Plan
from azsup.launch.requests import wait_until_placed
from azsup.launch.starting import start_run
from azsup.runs.catalog import all_runs, check_name, group_members, made_up_names
from azsup.runs.folder import RunFolder

MOST_RUNS = 1000
Point = dict[str, str]


def grid_points(grids: Sequence[str]) -> list[Point]:
    axes: dict[str, list[str]] = {}
    for grid in grids:
        key, _, listed = (part.strip() for part in grid.partition("="))
        values = [value.strip() for value in listed.split(",")]
        if not key or not all(values):
            raise UserError(f'--grid "{grid}" is not KEY=A,B,C. Write it like seed=1,2,3')
        if key in axes or len(set(values)) < len(values):
            raise UserError(f'--grid "{grid}" repeats a key or a value. Give each once')
        axes[key] = values
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise UserError(f"that grid has {count:,} points, and the limit is {MOST_RUNS:,}. Thin it")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def fill_in(words: Sequence[str], point: Point) -> list[str]:
    for key in point:
        if not any(f"{{{key}}}" in word for word in words):
            raise UserError(f"the command never uses {{{key}}}. Put it where the value belongs")
    return substitute(words, point)


def substitute(words: Sequence[str], point: Point) -> list[str]:
    """Replace `{key}` for the grid's keys, and leave other braces alone."""
    pattern = re.compile("|".join(re.escape(f"{{{key}}}") for key in point))
    return [pattern.sub(lambda found: point[found[0][1:-1]], word) for word in words]


def plan_sweep(
    points: Sequence[Point], plan: Callable[[Point], Plan], name: str | None
) -> dict[str, Plan]:
    """Plans by run name. Every point is checked before any run starts."""
    plans = [plan(point) for point in points]
    taken = {run.name for run in all_runs()}

    def names(group: str) -> list[str]:
        return [f"{group}-{number:0{len(str(len(plans)))}}" for number in range(1, len(plans) + 1)]

    for group in [name] if name is not None else made_up_names(f"{plans[0].spec.name}-sweep"):
        check_name(group)
        check_name(names(group)[-1])
        if not taken & {group, *names(group)} and not group_members(group):
            specs = (
                replace(p.spec, group=group, grid=at) for p, at in zip(plans, points, strict=True)
            )
            placed = (replace(each, spec=spec) for each, spec in zip(plans, specs, strict=True))
            return dict(zip(names(group), placed, strict=True))
    raise UserError(f'the name "{name}" is taken by a run or a group. Choose another --name')


def start_sweep(plans: dict[str, Plan]) -> Iterator[RunFolder]:
    for name, plan in plans.items():
        folder = start_run(replace(plan, spec=replace(plan.spec, created=time.time())), name)
        wait_until_placed(folder)  # So that the runs join the queue in order.
        yield folder

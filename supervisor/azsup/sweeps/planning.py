"""Working out a sweep's runs. Nothing is started or written here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from azsup.errors import UserError
from azsup.launch.plans import Plan
from azsup.remembering import remembering
from azsup.runs.catalog import all_runs, check_name, group_members, made_up_names
from azsup.runs.placeholders import with_own_values
from azsup.runs.sweeps import SweepFolder
from azsup.sweeps.grids import Point


def plan_sweep(
    points: Sequence[Point], plan: Callable[[Point], Plan], name: str | None
) -> tuple[str, list[Plan]]:
    """The sweep's name, and its runs' plans. Every point is checked before any run starts."""
    with remembering():
        plans = [plan(point) for point in points]
    taken, width = {run.name for run in all_runs()}, len(str(len(plans)))
    for sweep in [name] if name is not None else made_up_names(f"{plans[0].spec.name}-sweep"):
        names = [f"{sweep}-{number:0{width}}" for number in range(1, len(plans) + 1)]
        check_name(sweep)
        check_name(names[-1])
        in_use = group_members(sweep) or SweepFolder.named(sweep).batch_dir.exists()
        if not taken & {sweep, *names} and not in_use:
            members = zip(plans, names, points, strict=True)
            return sweep, [as_member(each, sweep, run, point) for each, run, point in members]
    raise UserError(f'the name "{name}" is taken by a run or a group. Choose another --name')


def as_member(plan: Plan, sweep: str, name: str, point: Point) -> Plan:
    """`name` is the sweep's, a dash and a number."""
    return replace(plan, spec=replace(with_own_values(plan.spec, name), group=sweep, grid=point))

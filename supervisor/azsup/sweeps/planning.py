"""Working out a sweep's runs. Nothing is started or written here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from azsup.errors import UserError
from azsup.launch.plans import Plan
from azsup.remembering import remembering
from azsup.runs.catalog import all_runs, check_name, group_members, made_up_names
from azsup.runs.placeholders import with_own_values
from azsup.runs.searches import SearchFolder
from azsup.sweeps.grids import Point


def plan_sweep(
    points: Sequence[Point], plan: Callable[[Point], Plan], name: str | None
) -> tuple[str, list[Plan]]:
    """The sweep's name, and its runs' plans. Every point is checked before any run starts."""
    with remembering():
        plans = [plan(point) for point in points]
    numbers, width = range(1, len(plans) + 1), len(str(len(plans)))
    sweep = free_name(name, f"{plans[0].spec.name}-sweep", numbers, width)
    members = zip(plans, numbers, points, strict=True)
    return sweep, [as_member(each, sweep, f"{sweep}-{n:0{width}}", at) for each, n, at in members]


def free_name(name: str | None, stem: str, numbers: range, width: int) -> str:
    """For a sweep whose runs will have these numbers: `name`, or else one made from `stem`."""
    taken = {run.name for run in all_runs()}
    for sweep in [name] if name is not None else made_up_names(stem):
        names = [f"{sweep}-{number:0{width}}" for number in numbers]
        check_name(sweep)
        check_name(names[-1])
        folder = SearchFolder.named(sweep)
        in_use = group_members(sweep) or folder.batch_dir.exists() or folder.is_in_use()
        if not taken & {sweep, *names} and not in_use:
            return sweep
    more = ", or extend that search with azsup resume --trials" if SearchFolder.find(name) else ""
    raise UserError(f'the name "{name}" is taken by a run or a group. Choose another --name{more}')


def as_member(plan: Plan, sweep: str, name: str, point: Point) -> Plan:
    """`name` is the sweep's, a dash and a number."""
    return replace(plan, spec=replace(with_own_values(plan.spec, name), group=sweep, grid=point))

from dataclasses import replace
from typing import Annotated

import typer

from azsup.cli.launching import Launch, with_launch_options

EXAMPLE = "azsup sweep sac --grid seed=1,2,3, or: azsup sweep --grid lr=0.1,0.01 -- ./train {lr}"


@with_launch_options
def command(
    context: typer.Context,
    launch: Launch,
    grids: Annotated[
        list[str], typer.Option("--grid", metavar="KEY=A,B,C", help="Values to try. Repeatable.")
    ],
) -> None:
    """Queue a named group of runs, one for each combination of values."""
    from azsup.cli.display import hint, say
    from azsup.launch.plans import Plan
    from azsup.launch.sweeps import Point, fill_in, grid_points, plan_sweep, start_sweep, substitute

    queued = replace(launch, queue=True)

    def plan(point: Point) -> Plan:
        if context.obj:
            planned = queued.plan(fill_in(context.obj, point))
            policy = planned.spec.policy
            policy = replace(policy, resume_args=substitute(policy.resume_args, point))
            return replace(planned, spec=replace(planned.spec, policy=policy))
        return queued.plan(context.obj, [f"{key}={value}" for key, value in point.items()])

    plans = plan_sweep(grid_points(grids), plan, launch.name)
    for note in dict.fromkeys(note for each in plans.values() for note in each.notes):
        say(f"azsup: {note}")
    names = plans if launch.dry_run else (folder.name for folder in start_sweep(plans))
    for name in names:
        values = " ".join(f"{key}={value}" for key, value in plans[name].spec.grid.items())
        say(f"{'would queue' if launch.dry_run else 'queued'} {name}  {values}")
    if not launch.dry_run:
        group = next(iter(plans.values())).spec.group or ""
        say(f"  rank: {hint('status', group)}   wait: {hint('wait', group)}")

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
    from azsup.runs.secrets import mask_values
    from azsup.sweeps.grids import Point, grid_notes, grid_points
    from azsup.sweeps.placeholders import check_placeholders, substitute
    from azsup.sweeps.planning import plan_sweep
    from azsup.sweeps.submitting import start_sweep

    queued, words, points = replace(launch, queue=True), context.obj, grid_points(grids)
    notes = [*grid_notes(points)]
    if words:
        notes += check_placeholders(words, launch.resume_args.split(), points[0], launch.force)

    def plan(point: Point) -> Plan:
        if not words:
            return queued.plan(words, [f"{key}={value}" for key, value in point.items()])
        planned = queued.plan(substitute(words, point))
        policy = planned.spec.policy
        policy = replace(policy, resume_args=substitute(policy.resume_args, point))
        return replace(planned, spec=replace(planned.spec, policy=policy))

    name, plans = plan_sweep(points, plan, launch.name)
    for note in dict.fromkeys([*notes, *(note for each in plans for note in each.notes)]):
        say(f"azsup: {note}")
    if not launch.dry_run:
        start_sweep(name, plans)
    for spec in (each.spec for each in plans):
        values = " ".join(f"{key}={value}" for key, value in mask_values(spec.grid).items())
        say(f"{'would queue' if launch.dry_run else 'queued'} {spec.name}  {values}")
    if not launch.dry_run:
        say(f"  rank: {hint('status', name)}   wait: {hint('wait', name)}")

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from azsup.cli import options
from azsup.errors import UserError

if TYPE_CHECKING:
    from azsup.launch.plans import Plan

EXAMPLE = "azsup run --profile rtx3060, or: azsup run --stall-timeout 10m -- python train.py"


def command(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TRAINER | -- COMMAND...]", help="By default, alphazero."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="By default, picked from the hardware.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML, YAML or JSON.")
    ] = None,
    assignments: options.Assignments = None,
    branch_from: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from its best weights.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Name the run.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return at once.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show every setting and its source; start nothing.")
    ] = False,
    timeout: options.Timeout = None,
    stall_timeout: options.StallTimeout = None,
    grace: Annotated[str, typer.Option(metavar="D", help="Time to save in, on a stop.")] = "30s",
    stop_signal: Annotated[
        str, typer.Option(metavar="SIG", help="INT suits scripts that save on KeyboardInterrupt.")
    ] = "TERM",
    retries: options.Retries = None,
    resume_args: Annotated[
        str,
        typer.Option(metavar="ARGS", help="Added to the command on every attempt but the first."),
    ] = "",
    notify: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run this when the run ends or stalls.")
    ] = None,
) -> None:
    """Start a trainer or any command, and follow it. Ctrl-C saves and stops."""
    from azsup.launch.plans import plan_command
    from azsup.runs.catalog import check_name
    from azsup.runs.spec import Policy

    policy = Policy(
        timeout_s=options.seconds("--timeout", timeout),
        stall_timeout_s=options.seconds("--stall-timeout", stall_timeout),
        grace_s=options.seconds("--grace", grace, zero_ok=True) or 0.0,
        stop_signal=options.signal_name(stop_signal),
        retries=retries,
        resume_args=_split(resume_args),
        notify=notify,
    )
    if name is not None:
        check_name(name)
    if context.obj is not None:
        if not context.obj:
            raise UserError(
                "no command follows the --. Write it like: azsup run -- python train.py"
            )
        if words or profile or config or assignments or branch_from:
            raise UserError(
                "a TRAINER, --profile, --config, --set and --from do not go with a command. "
                "Put the command's own options after the --"
            )
        plan = plan_command(context.obj, policy)
    else:
        from azsup.launch.trainers import plan_trainer

        _check_trainer_words(words or [], resume_args)
        plan = plan_trainer(
            words[0] if words else None,
            policy,
            profile=profile,
            config=config,
            assignments=assignments or [],
            branch_from=branch_from,
        )
    if dry_run:
        _describe(plan)
    else:
        raise typer.Exit(_start(plan, name, detach))


def _split(resume_args: str) -> list[str]:
    try:
        return shlex.split(resume_args)
    except ValueError as error:
        raise UserError(f"--resume-args: {str(error).lower()}. Quote it as for a shell") from None


def _check_trainer_words(words: list[str], resume_args: str) -> None:
    if assignment := next((word for word in words if "=" in word), None):
        raise UserError(f"a setting needs its own --set: --set {shlex.quote(assignment)}")
    if len(words) > 1:
        raise UserError(f"to run a command, put -- before it: azsup run -- {shlex.join(words)}")
    if resume_args:
        raise UserError("--resume-args is for a command; a trainer resumes by itself. Leave it out")


def _describe(plan: "Plan") -> None:
    from azsup.cli.display import print_table, say, setting_text

    spec = plan.spec
    say(f"would run {spec.trainer or shlex.join(spec.command)} in {spec.origin.cwd}", "bold")
    for note in plan.notes:
        say(f"azsup: {note}")
    rows = [[key, setting_text(each.value), each.source] for key, each in spec.settings.items()]
    if rows:
        print_table(rows, ["SETTING", "VALUE", "SOURCE"])
    else:
        say(f"program: {spec.origin.executable}")


def _start(plan: "Plan", name: str | None, detach: bool) -> int:
    from azsup.cli.display import say
    from azsup.cli.follow import Follower, StopOnSignal, say_detached
    from azsup.launch.requests import wait_for
    from azsup.launch.starting import start_run

    stopper = None if detach else StopOnSignal()
    folder = start_run(plan, name)
    if stopper:
        stopper.attach(folder)
    for note in plan.notes:
        say(f"azsup: {note}")
    say(f"started {folder.name}", "bold")
    if stopper:
        return Follower(folder, from_start=True).follow(stopper)
    wait_for(folder, lambda status: status.to_json()["pid"] is not None, patience_s=10)
    say_detached(folder.name)
    return 0

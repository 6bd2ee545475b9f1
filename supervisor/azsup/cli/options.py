"""Arguments and options that several verbs take."""

import shlex
import signal
from typing import Annotated

import typer

from azsup.cli import completion
from azsup.errors import UserError
from azsup.units import parse_duration

Run = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's name.", autocompletion=completion.runs)
]
RunOrGroup = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A run or a sweep.", autocompletion=completion.runs_and_sweeps
    ),
]
Runs = Annotated[
    list[str], typer.Argument(metavar="RUN...", autocompletion=completion.runs_and_sweeps)
]
RunOrNewest = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN]", help="By default, the newest run.", autocompletion=completion.runs
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
]
Timeout = Annotated[
    str | None,
    typer.Option(
        metavar="D",
        rich_help_panel="Supervision",
        help="Stop after this much unpaused time, over all attempts: 1h30m.",
    ),
]
StallTimeout = Annotated[
    str | None,
    typer.Option(
        metavar="D",
        rich_help_panel="Supervision",
        help="End an attempt that shows nothing new for this long (3 times that at its start).",
    ),
]
TimeLimit = Annotated[
    str | None,
    typer.Option(
        metavar="D", rich_help_panel="Search", help="End the search after this much unpaused time."
    ),
]
Retries = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=0,
        rich_help_panel="Supervision",
        help="Restarts in a row with no new checkpoint: 3, or 0 until a command reports one.",
    ),
]


def seconds(option: str, text: str | None, zero_ok: bool = False) -> float | None:
    if text is None:
        return None
    try:
        value = parse_duration(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None
    if value == 0 and not zero_ok:
        raise UserError(f"{option} must be more than 0. Leave it out for no limit")
    return value


def resume_args(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UserError(f"--resume-args: {str(error).lower()}. Quote as for a shell") from None


def signal_name(text: str) -> str:
    word = text.strip().upper().removeprefix("SIG")
    for each in signal.Signals:
        if word in (each.name[3:], str(each.value)) and each.name not in ("SIGSTOP", "SIGCONT"):
            return each.name[3:]
    raise UserError(f'--stop-signal: "{text}" cannot stop a run. Use TERM, INT, HUP or USR1')

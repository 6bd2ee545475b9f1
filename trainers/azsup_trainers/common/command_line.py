"""What the trainers' own commands have in common. Without torch, so that --help is quick."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

import typer

from azsup.trainer import Settings, UserError
from azsup_trainers.common.safe_points import Tick


def _known_device(name: str) -> str:
    try:
        return Settings(device=name).device
    except ValueError:
        raise UserError(f"--device {name} is not valid. Use auto, cpu, cuda or cuda:N") from None


Run = Annotated[str, typer.Argument(metavar="RUN", help="A run, a checkpoint or an export.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.", callback=_known_device)]


@contextlib.contextmanager
def progress_bar(label: str, total: float) -> Iterator[Tick]:
    """On standard error, if that is a terminal. Yields the function to call as work is done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=total)
        yield lambda done: progress.advance(bar, done)

import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from azsup.cli import options
from azsup.errors import UserError

EXAMPLE = "azsup export my-run --out model"


def command(
    run: options.Run,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy out a run's best weights, its settings and any vocabulary.

    RUN/CHECKPOINT takes another checkpoint than the best.
    """
    from azsup.cli.display import say
    from azsup.launch.keepers import current_status
    from azsup.launch.starting import copy_into
    from azsup.launch.trainers import exported_files
    from azsup.runs.catalog import find_run
    from azsup.runs.checkpoints import split_reference

    name, checkpoint = split_reference(run)
    status = current_status(find_run(name))
    paths = exported_files(status, checkpoint)
    existed = out.exists()
    if existed and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists and is not an empty folder. Choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    try:
        copy_into(out, paths)
        if not (out / "settings.json").exists():
            text = json.dumps(status.chosen_values, indent=1)
            (out / "settings.json").write_text(text + "\n")
    except OSError:
        if not existed:
            shutil.rmtree(out, ignore_errors=True)  # Half an export would pass for a whole one.
        raise
    say(f"exported {', '.join(sorted(path.name for path in out.iterdir()))} to {out}")

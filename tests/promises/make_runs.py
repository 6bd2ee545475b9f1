"""Stores a tiny run of each kind, for when a format gets a new version. Old ones are never remade.

python -m tests.promises.make_runs runs-v2
"""

import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from azsup.hardware.processes import boot_id
from tests.driver import Azsup

TINY = {
    "alphazero": "rows=2 cols=2 filters=8 blocks=1 iterations=1 games=8 arena_games=2",
    "transformer": "d_model=8 heads=1 d_ff=8 encoder_layers=1 decoder_layers=1 epochs=1 average=1",
    "sac": "hidden=8 steps=300 buffer_size=1000 batch_size=16",
}


def anonymous(text, azsup):
    for here, anywhere in (
        (str(azsup.home), "/home/user/.local/state/azsup"),
        (str(azsup.cwd), "/home/user/project"),
        (sys.prefix, "/home/user/env"),
        (str(Path.home()), "/home/user"),
        (boot_id(), "an-earlier-boot"),
    ):
        text = text.replace(here, anywhere)
    return re.sub(rf"\b{re.escape(os.uname().nodename)}\b", "box", text)


def main(name):
    with tempfile.TemporaryDirectory() as root:
        azsup = Azsup(Path(root))
        for trainer, settings in TINY.items():
            sets = [word for each in [*settings.split(), "workers=0"] for word in ("--set", each)]
            azsup("run", trainer, "--name", trainer, "--profile", "cpu", *sets)
        azsup("run", "--name", "command", "--", "/bin/sh", "-c", "echo loss=0.5; exit 3", expect=3)
        for run in (azsup.home / "runs").iterdir():
            (run / "reserve").unlink()
            spec = json.loads((run / "spec.json").read_text())
            spec["origin"] |= {
                "variables": {"PATH": "/usr/bin:/bin"},
                "other_variables": [],
                "cwd": "/",
            }
            (run / "spec.json").write_text(json.dumps(spec))
            for path in [p for p in run.rglob("*") if p.is_file() and "checkpoints" not in p.parts]:
                path.write_text(anonymous(path.read_text(), azsup))
                shutil.move(path, path.with_name(anonymous(path.name, azsup)))
            # The reports changed in length, and the keeper had read them to their ends.
            state = json.loads((run / "state.json").read_text())
            state["offsets"] |= {
                path.name: path.stat().st_size for path in run.glob("reports/*.jsonl")
            }
            (run / "state.json").write_text(json.dumps(state))
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
            archive.add(azsup.home / "runs", "runs")


if __name__ == "__main__":
    main(sys.argv[1])

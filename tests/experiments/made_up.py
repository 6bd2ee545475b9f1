"""Ended runs, written straight to disk."""

import time

from azsup.runs import files
from azsup.runs.extremes import note_value
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Snapshot, State
from azsup.runs.spec import Origin, Spec


def made_up(home, name, command="python train.py", age_s=0, cwd="/", metrics=None, **spec):
    """`metrics` gives each one's values, a step apart."""
    folder = RunFolder(home / "runs" / name)
    folder.reports_dir.mkdir(parents=True)
    origin = Origin(cwd=str(cwd))
    folder.write_spec(Spec(name, time.time() - age_s, command.split(), origin=origin, **spec))
    snapshot, records = Snapshot(state=State.FINISHED), []
    for metric, values in (metrics or {}).items():
        for step, value in enumerate(values, 1):
            snapshot.metrics[metric] = value
            note_value(snapshot.extremes, metric, value, step)
            records.append({"step": step, "time": 1.0, metric: value})
    files.append(folder.reports_dir / "metrics.host.jsonl", *records)
    folder.write_snapshot(snapshot)
    return folder

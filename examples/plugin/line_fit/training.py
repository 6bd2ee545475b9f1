import json
import time

import azsup
from azsup.trainer import Job
from line_fit import LineSettings

POINTS = 1000


def gradient(slope: float, chunk: int) -> float:
    total = 0.0
    for start in range(0, POINTS, chunk):
        xs = [index / POINTS for index in range(start, min(start + chunk, POINTS))]
        total += sum(2 * (slope - 3) * x * x for x in xs)
    return total / POINTS


def train(job: Job[LineSettings]) -> None:
    path = job.checkpoint_dir / "line.json"
    state = json.loads(path.read_text()) if path.exists() else {"version": 1, "step": 0, "slope": 0}

    def save() -> None:
        path.with_suffix(".part").write_text(json.dumps(state))
        path.with_suffix(".part").replace(path)
        azsup.saved(path, step=state["step"])

    with azsup.phase("train", deadline_s=30) as phase:
        while state["step"] < job.settings.steps and job.budget_used() < 1:
            job.safe_point(save)
            state["slope"] -= job.settings.rate * gradient(state["slope"], job.settings.chunk)
            state["step"] += 1
            time.sleep(0.02)  # Slow enough to watch.
            azsup.log(state["step"], loss=(state["slope"] - 3) ** 2, slope=state["slope"])
            job.progress(state["step"], job.settings.steps, "steps")
            phase.advance()
    save()
    job.result(f"the slope is {state['slope']:.3f}")

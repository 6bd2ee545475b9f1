"""A script that stops and resumes:  azsup run -- python examples/resumable.py"""

import json
import time

import azsup

last = azsup.last_checkpoint()
state = json.loads(last.read_text()) if last else {"step": 0, "x": 10.0}


def save():
    path = azsup.checkpoint_dir() / f"step-{state['step']}.json"
    path.write_text(json.dumps(state))
    azsup.saved(path, step=state["step"])  # Only once it is whole.


with azsup.phase("train", deadline_s=60) as phase:
    while state["step"] < 1000:
        azsup.safe_point(save)  # Pauses here. On a stop, saves and exits.
        rate = azsup.live_settings().get("rate", 0.01)  # azsup set RUN rate=0.1
        state = {"step": state["step"] + 1, "x": state["x"] * (1 - rate)}
        time.sleep(0.1)
        azsup.log(state["step"], loss=state["x"] ** 2)
        azsup.progress(state["step"], 1000)
        phase.advance()
save()

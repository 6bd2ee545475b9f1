"""Trains, evaluates, saves and resumes, and logs the time of each:  eventful.py MISHAP

The mishap, `crash`, `hang` or `none`, comes once, between two saves.
"""

import json
import os
import signal
import sys
import time

import torch

STEPS, SAVE_EVERY, MISHAP_AT = 300, 100, 180
last_at = time.time()


def log(use, step):
    """The time since the last entry went to this use."""
    global last_at
    with open("timers.jsonl", "a") as file:
        print(
            json.dumps({"use": use, "step": step, "from": last_at, "to": (now := time.time())}),
            file=file,
        )
    last_at = now


class SlowToSave:
    def __reduce__(self):
        time.sleep(0.5)
        return int, ()


torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.Adam(model.parameters())
step, resumed = 0, os.path.exists("last.pt")
if resumed:
    state = torch.load("last.pt", weights_only=False)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    step = state["step"]
for batch in torch.utils.data.DataLoader(torch.randn(STEPS - step, 8)):
    step += 1
    loss = model(batch).square().mean()
    time.sleep(0.03)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    log("training", step)
    if step == MISHAP_AT and not resumed and sys.argv[1] != "none":
        time.sleep(600) if sys.argv[1] == "hang" else os.kill(os.getpid(), signal.SIGKILL)
    if step % SAVE_EVERY == 0:
        model.eval()
        with torch.no_grad():
            for held_out in torch.utils.data.DataLoader(torch.randn(20, 8)):
                model(held_out)
                time.sleep(0.03)
        model.train()
        log("evaluation", step)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save({**state, "ballast": SlowToSave()}, "last.pt")
        log("saving", step)

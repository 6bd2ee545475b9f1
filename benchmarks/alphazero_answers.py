"""How long an AlphaZero run takes to answer a pause and a stop, in each phase.

python benchmarks/alphazero_answers.py [PROFILE [KEY=VALUE ...]]
"""

import os
import sys
import tempfile
import time

from azsup.launch import requests
from azsup.launch.resuming import restart_run
from azsup.launch.starting import start_run
from azsup.launch.trainers import plan_trainer
from azsup.runs.snapshot import State
from azsup.runs.spec import Policy


def answer_s(folder, phase, request, state):
    def is_in_phase(status):
        now = status.snapshot.phase
        return status.state is State.RUNNING and now and now.name == phase

    while not is_in_phase(status := requests.wait_for(folder, is_in_phase, patience_s=1)):
        assert not status.state.ended, status.snapshot.cause
    asked = time.monotonic()
    request(folder)
    requests.wait_for(folder, lambda status: status.state is state)
    return time.monotonic() - asked


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ["AZSUP_HOME"] = home
        profile, *changes = sys.argv[1:] or ["auto"]
        folder = start_run(
            plan_trainer("alphazero", Policy(), profile=profile, assignments=changes)
        )
        try:
            for phase in ("self-play", "train", "arena", "rating"):
                pause_s = answer_s(folder, phase, requests.pause, State.PAUSED)
                requests.unpause(folder)
                stop_s = answer_s(folder, phase, requests.stop, State.STOPPED)
                print(f"{phase}: paused in {pause_s:.2f} s, saved and gone in {stop_s:.2f} s")
                restart_run(folder)
        finally:
            requests.stop(folder)
            requests.wait_for(folder, lambda status: False)


if __name__ == "__main__":
    main()

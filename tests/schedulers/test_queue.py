import json
import os
import signal
import sys

import pytest

from azsup.hardware import processes
from azsup.launch.plans import plan_command
from azsup.launch.requests import wait_for
from azsup.launch.starting import start_run
from azsup.runs.spec import Policy
from azsup.schedulers.placing import Where
from tests.driver import until
from tests.nvml.stand_in import GIB, uuid

HOLDS = """
    import os, time
    print("on", os.environ["CUDA_VISIBLE_DEVICES"], sorted(os.sched_getaffinity(0)))
    while not os.path.exists("exit-" + os.path.basename(os.environ["AZSUP_RUN_DIR"])):
        time.sleep(0.05)
"""


def test_runs_wait_in_order_and_start_pinned_to_free_gpus(azsup, nvml):
    nvml.show({}, {"used": 9 * GIB, "processes": {4242: 9 * GIB}}, {})
    azsup.start(HOLDS, "--queue", name="one")
    azsup.start(HOLDS, "--queue", "--gpus", 2, name="two")
    azsup.start(HOLDS, "--queue", name="late")
    azsup.until_output(f"on {uuid(0)} ", "one")
    assert azsup.status("two")["waiting_for"] == "2 free GPUs"
    # A GPU is free, but taking it would starve the run that needs two.
    assert azsup.status("late")["waiting_for"] == "the runs before it"
    (azsup.cwd / "exit-one").touch()
    azsup.until_output(f"on {uuid(0)},{uuid(2)} ", "two")
    assert azsup.status("late")["state"] == "queued"
    nvml.show({}, {}, {})
    azsup.until_output(f"on {uuid(1)} ", "late")


def test_a_claim_outlives_the_keeper_and_a_queued_run_can_be_stopped(azsup, nvml):
    nvml.show({})
    for name in ("first", "second", "third"):
        azsup.start(HOLDS, "--queue", name=name)
    for name in ("first", "third"):
        os.kill(keeper := azsup.status(name)["keeper_pid"], signal.SIGKILL)
        until(lambda pid=keeper: not processes.look(pid))
    azsup("stop", "second")
    azsup("status", "third")  # Its new keeper needs the stand-in's variables.
    assert (azsup.status("second")["state"], azsup.status("second")["attempt"]) == ("stopped", None)
    azsup.until(lambda status: status["waiting_for"] == "1 free GPU", "third")
    (azsup.cwd / "exit-first").touch()
    azsup.until_output("on", "third")


def test_pause_with_release_frees_the_gpu_until_resume(azsup, nvml):
    nvml.show({})
    azsup("run", "--name", "r", "-d", "--queue", "--", sys.executable, azsup.EXAMPLE)
    azsup.until(lambda status: status["step"])
    azsup.start(HOLDS, "--queue", name="next")
    azsup("pause", "r", "--release")
    paused = azsup.status()
    assert (paused["state"], paused["pid"], azsup.processes()) == ("paused", None, [])
    azsup.until_output("on", "next")
    assert "start from the beginning" in azsup("pause", "next", "--release", expect=2).stderr
    azsup("resume", "r")
    azsup.until_state("queued")
    (azsup.cwd / "exit-next").touch()
    azsup.until(lambda status: status["step"] > paused["step"])
    assert (steps := [each["step"] for each in azsup.metrics()]) == list(range(1, len(steps) + 1))


def test_a_request_that_can_never_be_met_is_refused(azsup, nvml):
    nvml.show({})
    assert "only 1" in azsup("run", "--gpus", 2, "--", "true", expect=2).stderr
    assert "usable" in azsup("run", "--cpus", 9999, "--", "true", expect=2).stderr


def test_fifty_runs_at_once_never_share_a_cpu_slot_and_all_finish(azsup, monkeypatch):
    monkeypatch.chdir(azsup.cwd)
    slot = 'slot=$(awk "/Cpus_allowed_list/ {print \\$2}" /proc/self/status)'
    line = f'{slot}; echo "$slot"; mkdir "slot-$slot" && sleep 0.2 && rmdir "slot-$slot"'
    plan = plan_command(["sh", "-c", line], Policy(), Where(queue=True, gpus=0))
    folders = [start_run(plan, f"r{number}") for number in range(50)]
    assert {wait_for(folder, lambda _: False, 200).state for folder in folders} == {"finished"}
    assert all(azsup.output(folder.name).strip().isdecimal() for folder in folders)


def test_a_sweep_is_queued_ranked_stopped_and_resumed_as_a_group(azsup):
    source = """
        import os, sys, time
        print(f"loss={float(sys.argv[1])} score={sys.argv[2]}", sys.argv[3])
        while not os.path.exists("exit"):
            time.sleep(0.05)
    """
    grid = ["--grid", "lr=0.3,0.1", "--grid", "seed=1,2"]
    azsup("sweep", "--name", "g", *grid, "--", *azsup.script(source), "{lr}", "{seed}", "{other}")
    azsup("stop", "g")
    assert {run["state"] for run in json.loads(azsup("status", "g", "--json").stdout)} == {
        "stopped"
    }
    (azsup.cwd / "exit").touch()
    azsup("resume", "g")
    assert "loss (lowest first)" in azsup("wait", "g").stdout
    by_loss = json.loads(azsup("status", "g", "--json").stdout)
    assert [run["grid"]["lr"] for run in by_loss] == ["0.1", "0.1", "0.3", "0.3"]
    by_score = json.loads(azsup("status", "g", "--json", "--by", "score").stdout)
    assert [run["grid"]["seed"] for run in by_score] == ["2", "2", "1", "1"]
    assert "{other}" in azsup.output("g-1")
    assert "names a sweep" in azsup("run", "--name", "g", "--", "true", expect=2).stderr
    azsup("rm", "g")
    assert azsup("status", "--json").stdout == "[]\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grid", "seed=1,2", "--", "echo", "{sede}"], "never uses {seed}"),
        (["--grid", "seed=1,,2"], "is not KEY=A,B,C"),
        (["--grid", "batch_size=64,lots"], "batch_size=lots is not valid"),
    ],
)
def test_a_bad_point_starts_nothing(azsup, words, message):
    assert message in azsup("sweep", *words, expect=2).stderr
    assert not list(azsup.home.glob("runs/*"))

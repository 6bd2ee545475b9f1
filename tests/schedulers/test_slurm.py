"""Against a real Slurm: `.ci/slurm-local pytest tests/schedulers/test_slurm.py`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from azsup.hardware import processes
from tests.driver import until

# Only ever the throw-away cluster: these tests take nodes down.
pytestmark = pytest.mark.skipif(
    "AZSUP_TEST_SLURM" not in os.environ, reason="needs .ci/slurm-local"
)


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def job_state(job):
    return slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T")


@pytest.fixture(autouse=True)
def empty_cluster():
    yield
    slurm("scancel", "--user=root")
    until(lambda: not slurm("squeue", "-h"))


def submit(azsup, *options, name="r"):
    azsup("run", "--name", name, "-d", "--slurm", *options, "--", sys.executable, azsup.EXAMPLE)
    return azsup.status(name)["job"]


def training(azsup, attempt=1):
    return azsup.until(lambda s: s["attempt"] == attempt and s["phase"] == "train" and s["step"])


def steps(azsup):
    return [record["step"] for record in azsup.metrics()]


def test_names_and_arguments_reach_the_job_as_text(azsup):
    name, words = "é $(touch hit) %j 'x", ["a b", "$HOME", "`id`", "x\n#SBATCH --hold"]
    command = azsup.script("import json, sys\nprint(json.dumps(sys.argv[1:]))\nsys.exit(3)")
    azsup("run", "--name", name, "--slurm", "--", *command, *words, expect=3)
    assert json.loads(azsup.output(name)) == words
    assert azsup.folder(name).keeper_log.exists() and not list(azsup.cwd.glob("hit"))


def test_every_request_works_through_the_folder_and_a_stop_saves_without_scancel(azsup):
    job = submit(azsup)
    training(azsup)
    azsup("set", "r", "rate=0.5")
    azsup.until(lambda status: status["settings"] == {"rate": 0.5})
    azsup("pause", "r")
    assert azsup.status()["state"] == "paused"
    azsup("stop", "r")
    status = azsup.status()
    assert status["checkpoint"].endswith(f"step-{status['step']}.json")
    until(lambda: job_state(job) == "COMPLETED")
    azsup("resume", "r")
    assert training(azsup, attempt=2)["job"] != job


def test_a_paused_run_saves_before_the_time_limit_and_goes_on_in_a_new_attempt(azsup):
    submit(azsup, "--sbatch", "--time=1")
    training(azsup)
    azsup("checkpoint", "r")
    azsup("pause", "r")
    saved = azsup.until_state("queued")["checkpoint"]
    assert "reached its time limit; requeued" in azsup.journal()
    assert "TIME LIMIT" not in azsup.folder().keeper_log.read_text()
    azsup("resume", "r")
    last = json.loads(Path(saved).read_text())["step"]
    azsup.until(lambda status: status["attempt"] == 2 and status["step"] > last)
    assert (seen := steps(azsup)) == list(range(1, len(seen) + 1))


def test_a_preempted_run_saves_and_goes_on(azsup):
    source = """
        import azsup, signal, sys, time
        def save(*_):
            time.sleep(0.5)
            azsup.saved(__file__)
            sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        print("resumed" if azsup.last_checkpoint() else "fresh")
        time.sleep(600)
    """
    azsup.start(source, "--slurm")
    azsup.until_output("fresh")
    slurm("sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    azsup.until_output("resumed")
    assert "was preempted; requeued" in azsup.journal()


def test_scancel_stops_the_run_and_says_so(azsup):
    running, pending = submit(azsup), submit(azsup, "--sbatch", "hold", name="held")
    training(azsup)
    azsup.until(lambda status: "JobHeldUser" in (status["waiting_for"] or ""), "held")
    slurm("scancel", running, pending)
    for name in ("r", "held"):
        assert "scancel" in azsup.until_state("stopped", name)["warnings"][0]
    assert not azsup.processes()


def test_stopping_a_pending_run_cancels_its_job(azsup):
    job = submit(azsup, "--sbatch", "--hold")
    azsup("stop", "r")
    assert (azsup.status()["state"], job_state(job)) == ("stopped", "CANCELLED")


@pytest.mark.parametrize("requeue", [True, False])
def test_a_node_failure_is_named_and_survived_if_the_job_can_be_requeued(azsup, requeue):
    submit(azsup, "--sbatch", "-w n2", *([] if requeue else ["--sbatch", "--no-requeue"]))
    keeper = processes.look(training(azsup)["keeper_pid"])
    azsup("checkpoint", "r")
    victims = processes.with_descendants([keeper])
    for victim in victims:
        processes.send(victim.identity, signal.SIGSTOP)  # The node has gone silent.
    # Slurm itself would thaw and warn them, which a dead node cannot do.
    daemon = processes.look(int(Path(os.environ["SLURM_CONF"]).with_name("n2.pid").read_text()))
    processes.send(daemon.identity, signal.SIGSTOP)
    slurm("scontrol", "update", "nodename=n2", "state=down", "reason=test")
    for victim in victims:
        processes.send(victim.identity, signal.SIGKILL)
    processes.send(daemon.identity, signal.SIGCONT)
    subprocess.run(["scontrol", "update", "nodename=n2", "state=resume"])  # It may be back already.
    if requeue:
        training(azsup, attempt=2)
        assert "the node of Slurm job" in azsup.journal()
    else:
        assert azsup.until_state("lost")["cause"]["kind"] == "node_failure"


def test_a_rejected_submission_gives_slurms_reason_and_leaves_no_run(azsup):
    done = azsup("run", "--slurm", "--sbatch", "--partition=none", "--", "true", expect=2)
    assert "invalid partition" in done.stderr
    assert azsup("status", "--json").stdout == "[]\n"


def test_an_unreachable_controller_changes_no_state(azsup, tmp_path):
    submit(azsup)
    training(azsup)
    conf = tmp_path / "slurm.conf"
    unheard = "SlurmctldPort=17999\nMessageTimeout=2\n"
    conf.write_text(Path(os.environ["SLURM_CONF"]).read_text() + unheard)
    (azsup.home / "slurm-jobs.json").unlink()

    def warned():
        status = json.loads(azsup("status", "r", "--json", env={"SLURM_CONF": str(conf)}).stdout)
        assert status["state"] == "running"
        return status["warnings"]

    assert "cannot be reached" in until(warned)[0]
    azsup("stop", "r", env={"SLURM_CONF": str(conf)})
    assert azsup.status()["checkpoint"]


def test_a_sweep_is_asked_about_in_one_call(azsup, tmp_path):
    azsup(
        "sweep",
        "--name",
        "g",
        "--slurm",
        "--sbatch",
        "--hold",
        "--grid",
        "n=1,2,3",
        "--",
        "echo",
        "loss={n}.0",
    )
    counted = tmp_path / "squeue"
    counted.write_text(f'#!/bin/sh\necho >> {tmp_path}/calls\nexec {shutil.which("squeue")} "$@"\n')
    counted.chmod(0o755)
    listed = azsup("status", "g", "--json", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert (tmp_path / "calls").read_text() == "\n"
    slurm("scontrol", "release", ",".join(run["job"] for run in json.loads(listed.stdout)))
    assert "g-1" in azsup("wait", "g").stdout.splitlines()[1]


def test_a_transformer_spans_two_nodes_and_is_fitted_there(azsup):
    small = ["d_model=32", "d_ff=32", "workers=0"]
    sets = [word for each in small for word in ("--set", each)]
    azsup("run", "transformer", "--name", "r", "-d", "--slurm", "--nodes", 2, *sets)
    status = azsup.until(lambda status: status["phase"] == "train" and status["step"])
    assert status["settings"]["device"] == "cpu" and azsup.folder().read_spec().profile == "cpu"
    ranks = [processes.environment(each.pid) for each in azsup.processes()]
    assert {(e["RANK"], e["SLURMD_NODENAME"]) for e in ranks if "RANK" in e} == {
        ("0", "n1"),
        ("1", "n2"),
    }
    azsup("pause", "r")
    assert azsup.status()["state"] == "paused"
    assert not any(process.frozen for process in azsup.processes())
    azsup("stop", "r")
    assert azsup.status()["checkpoint"]

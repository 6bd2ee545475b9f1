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
from tests.schedulers.cluster import (
    SAVED,
    job_log,
    job_state,
    needs_slurm,
    own_job,
    resubmit,
    slurm,
    warn,
)
from tests.sweeps.search import searching

pytestmark = needs_slurm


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


def test_scancel_of_a_pending_job_stops_the_run_and_says_so(azsup):
    job = submit(azsup, "--sbatch", "hold")
    azsup.until(lambda status: "JobHeldUser" in (status["waiting_for"] or ""))
    slurm("scancel", job)
    assert "scancel" in azsup.until_state("stopped")["warnings"][0]


def test_a_job_has_no_count_of_tasks_and_its_srun_gets_its_cpus(azsup):
    """With SLURM_NTASKS or SLURM_NTASKS_PER_NODE set, Lightning does not start its own ranks."""
    line = (
        'echo "${SLURM_NTASKS-no} ${SLURM_NTASKS_PER_NODE-no}"; srun printenv SLURM_CPUS_PER_TASK'
    )
    azsup(
        "run", "--name", "r", "--slurm", "--cpus", 2, "--", "sh", "-c", line + " SRUN_CPUS_PER_TASK"
    )
    assert azsup.output().split() == ["no", "no", "2", "2"]


def test_nothing_outlives_a_job_whose_keeper_was_killed(azsup):
    submit(azsup)
    os.kill(training(azsup)["keeper_pid"], signal.SIGKILL)
    until(lambda: not azsup.processes())


# Stands in for a second cluster, which would need an accounting database: the real one, hidden
# from every command that does not name it.
FAR = """#!/bin/sh
case "$*" in *--clusters=far*) ;; *) exit 0 ;; esac
for word; do shift; [ "$word" = --clusters=far ] || set -- "$@" "$word"; done
case $0 in *sbatch) echo "$({real} "$@");far" ;; *) echo "CLUSTER: far"; exec {real} "$@" ;; esac
"""


def test_a_job_on_another_cluster_is_found_and_cancelled_there(azsup, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        for program in ("sbatch", "squeue", "scancel", "sinfo"):
            (tmp_path / program).write_text(FAR.format(real=shutil.which(program)))
            (tmp_path / program).chmod(0o755)
        patch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        job = submit(azsup, "--sbatch=--clusters=far", "--sbatch=--hold")
        azsup.until(lambda status: "JobHeldUser" in (status["waiting_for"] or ""))
        azsup("stop", "r")
    assert job_state(job) == "CANCELLED"


def test_a_script_that_goes_on_after_azsup_is_not_requeued_and_can_be_submitted_again(azsup):
    lines = ["RUN --name r -- TRAIN &", "trap 'kill -USR1 $!' USR1", "wait", "wait $!"]
    job = own_job(azsup, *lines, 'echo "exit status $?"')
    azsup.until_output("fresh")
    warn(job)
    until(lambda: job_state(job) == "COMPLETED")
    assert SAVED in azsup.output() and "exit status 124" in job_log(azsup)
    assert "Write exec before azsup" in job_log(azsup)
    again = resubmit(azsup)
    until(lambda: "resumed" in azsup.output(), what=lambda: job_log(azsup))
    assert azsup.status()["job"] == again


def test_a_sweep_that_slurm_refuses_in_part_leaves_no_run_and_no_job(azsup, tmp_path):
    limited = tmp_path / "sbatch"
    limited.write_text(
        '#!/bin/sh\ncase "$*" in *g-3*) echo QOSMaxSubmitJobPerUserLimit >&2; exit 1 ;; esac\n'
        f'exec {shutil.which("sbatch")} "$@"\n'
    )
    limited.chmod(0o755)
    sweep = ["sweep", "--name", "g", "--slurm", "--grid", "n=1,2,3", "--", "touch", "ran-{n}"]
    refused = azsup(*sweep, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, expect=2)
    assert "QOSMaxSubmit" in refused.stderr and not slurm("squeue", "-h")
    assert azsup("status", "--json").stdout == "[]\n" and not list(azsup.cwd.glob("ran-*"))
    azsup(*sweep)
    azsup("wait", "g")
    assert len(list(azsup.cwd.glob("ran-*"))) == 3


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
        snapshot = json.loads(azsup.folder().state_file.read_text())
        snapshot["written"] -= 20  # Slurm is hardly asked while the heartbeat is fresh.
        azsup.folder().state_file.write_text(json.dumps(snapshot))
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


def test_a_search_runs_its_trials_as_jobs_and_prunes_one(azsup):
    line = """trap 'echo saved; exit' TERM; echo "step 1 loss=0.$n"
        [ $n -lt 3 ] || while :; do sleep 0.1; done"""
    refused = searching.start(azsup, line, "--trials=4", "--slurm", "--sbatch=-p none", expect=2)
    assert "Slurm did not take the job" in refused.stderr
    searching.start(azsup, line, "--trials=4", "--slurm", "--prune", "--metric=loss")
    result = searching.ended(azsup)
    assert (result["parallel"], result["best"]["run"]) == (2, "s-0")
    assert searching.started(azsup) == [0, 1, 2, 3]
    last = azsup.status("s-3")
    assert last["pruned"] and last["job"] and "saved" in azsup.output("s-3")

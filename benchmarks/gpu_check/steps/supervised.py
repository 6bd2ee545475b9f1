"""GPU utilisation in each phase of a real supervised run, through the command line."""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from azsup.runs import files
from gpu_check.probe import Probe, StepFailed
from gpu_check.steps import corpus, sizes

_AZSUP = [sys.executable, "-m", "azsup"]
# (trainer, most seconds after its warm-up). The keeper reads the GPU every two seconds.
RUNS = {
    "alphazero-run": ("alphazero", 50),
    "graphs-run": ("alphazero", 35),
    "transformer-run": ("transformer", 60),
    "sac-run": ("sac", 20),
}
_ON_CPU_S = 8
_TRANSFORMER_BUDGET_S, _TO_VALIDATE_S = 50, 8
_TO_REPORT_S = 6
_GRACE_S = 3
_POLL_S = 1.0


def run(probe: Probe, name: str, *phases: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        watcher = _start(probe, name, Path(folder))
        while not _ends(watcher, _POLL_S) and probe.left_s > _TO_REPORT_S:
            if _status(name).get("phase") in phases:
                wanted_s = _ON_CPU_S if probe.on_cpu else RUNS[name][1]
                _ends(watcher, min(wanted_s, probe.left_s - _TO_REPORT_S))
                break
        status = _status(name)
        if not status:
            raise StepFailed("azsup run did not start it")
        if status["cause"]:
            raise StepFailed(f"{status['cause']['kind']}: {status['cause']['message']}")
        _report(probe, name, Path(status["dir"]), phases)
        # The figures are in, and the parent ends whatever is left, so a slow save is no failure.
        with contextlib.suppress(subprocess.TimeoutExpired):
            for verb in ("why", "stop") if watcher.poll() is None else ("why",):
                subprocess.run([*_AZSUP, verb, name], timeout=probe.left_s - 1)
            watcher.wait(probe.left_s - 1)


def _start(probe: Probe, name: str, folder: Path) -> subprocess.Popen[bytes]:
    command = [*_AZSUP, "run", RUNS[name][0], "--name", name, "--profile", probe.profile]
    command += ["--retries", "0", "--grace", str(_GRACE_S)]
    # This ends the run even if the check itself is killed outright.
    command += ["--timeout", f"{max(probe.left_s, 1):.0f}"]
    command += [word for pair in assignments(probe, name, folder) for word in ("--set", pair)]
    print(*command)
    return subprocess.Popen(command)


def assignments(probe: Probe, name: str, folder: Path) -> list[str]:
    """For `--set`. Any data is written to `folder`."""
    values = sizes.changes(probe, RUNS[name][0]) | _changes(probe, name, folder)
    return [f"{key}={value}" for key, value in values.items()]


def _changes(probe: Probe, name: str, folder: Path) -> dict[str, Any]:
    """So that it fills its time, and reaches every phase in it."""
    if name == "transformer-run":
        data = corpus.write(folder, 1000 if probe.on_cpu else 60_000)
        # A slow card finishes no epoch, but validates when the budget is spent.
        budget_s = min(_TRANSFORMER_BUDGET_S, probe.left_s - _TO_REPORT_S - _TO_VALIDATE_S)
        length = {"time_budget": max(1, round(budget_s)), "epochs": 10_000, "patience": "none"}
        return data | length | {"average": 1}
    if name == "sac-run":
        every = 1000 if probe.on_cpu else 4000
        return {"steps": 10**9, "random_steps": 500, "eval_every": every}
    sooner = {} if probe.on_cpu else {"games_between_arenas": 640}
    return {"iterations": 10_000, "cuda_graphs": name == "graphs-run"} | sooner


def _ends(process: subprocess.Popen[bytes], patience_s: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(patience_s)
    return process.returncode is not None


def _status(name: str) -> dict[str, Any]:
    """Empty if there is no such run."""
    done = subprocess.run([*_AZSUP, "status", name, "--json"], capture_output=True)
    return json.loads(done.stdout) if done.stdout.strip() else {}


def _report(probe: Probe, name: str, folder: Path, phases: Sequence[str]) -> None:
    why = json.loads(subprocess.check_output([*_AZSUP, "why", name, "--json"]))
    uses = {use["name"]: use for use in why["phases"]}
    if not uses.keys() & phases:
        raise StepFailed(f"it was still warming up. To give it all the time: --only {name}")
    samples = [
        each for each in files.read_all(folder / "usage.jsonl") if each["state"] == "running"
    ]
    read = [each["phase"] for each in samples if each["run"]["gpu_util_percent"] is not None]
    for phase in phases:
        if phase not in uses:
            probe.report(f"{name} {phase}", None, "not reached in the time")
            continue
        percent = uses[phase]["gpu_percent"]
        if percent is not None:
            count = read.count(phase)
            basis = f"{count} sample{'' if count == 1 else 's'}"
        elif read:
            basis = "too brief for a sample"
        else:
            basis = "no GPU in use" if probe.on_cpu else "NVML does not tell"
        probe.report(f"{name} {phase}", percent, f"{uses[phase]['seconds']:.1f} s, {basis}")

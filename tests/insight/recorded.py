"""Run folders with made-up samples, as a keeper would have written them."""

from dataclasses import asdict

from azsup.hardware.gpus import Gpu
from azsup.insight.why import explain
from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Clock, Snapshot, State
from azsup.runs.spec import Display, Setting, Spec
from azsup.runs.status import RunStatus

MIB, GIB = 2**20, 2**30
BEGAN = 1_700_000_000.0
REMEDIES = {
    "workers": "workers",
    "threads": "threads",
    "batch": "batch_size",
    "sync_interval": "sync_interval",
    "checkpoint_interval": "save_interval",
    "memory": "buffer_size",
    "buffer": "buffer_size",
    "data_work": "simulations",
}
SETTINGS = {
    "workers": 1,
    "threads": 1,
    "batch_size": 32,
    "sync_interval": 1,
    "save_interval": 10.0,
    "buffer_size": 1000,
    "simulations": 100,
}


def card(**changes):
    """A GPU at full, healthy load."""
    usual = {"name": "RTX", "total_bytes": 12 * GIB, "used_bytes": 8 * GIB, "util_percent": 98}
    usual |= {"power_w": 160, "power_limit_w": 170, "temperature_c": 70, "throttled": ()}
    return asdict(Gpu(0, **usual | changes))


def sample(main=800, workers=(), gpu=None, phases=None, rss=GIB, launcher=None, **changes):
    """Two seconds on eight cores. `changes` are to the pressure, or else to the record."""
    rows = [{"pid": 1, "parent": 0, "command": launcher, "cpu_percent": 0}] if launcher else []
    rows += [{"pid": 2, "parent": 1, "command": "python train.py", "cpu_percent": main}]
    rows += [
        {"pid": 3 + at, "parent": 2, "command": "python train.py", "cpu_percent": percent}
        for at, percent in enumerate(workers)
    ]
    pressure = {
        "span_s": 2.0,
        "cores": 8,
        "quota": None,
        "cpu_percent": main + sum(workers),
        "others_percent": 0,
        "waiting_percent": 0,
        "busy_threads": (main + sum(workers)) / 100,
        "throttled_share": None,
        "on_disk": 0,
        "iowait_percent": 0,
        "major_faults_per_s": 0,
        "read_bytes_per_s": 0,
        "written_bytes_per_s": 0,
        "swap_in_bytes_per_s": 0,
        "headroom_bytes": 20 * GIB,
    }
    return {
        "run": {"rss_bytes": rss, "gpus": [0] if gpu else []},
        "processes": rows,
        "gpus": [gpu] if gpu else [],
        "gpu_strangers": None,
        "pressure": {key: changes.get(key, value) for key, value in pressure.items()},
        "phase_seconds": phases or {},
        "phase": max(phases, key=phases.get) if phases else None,
        "attempt": 1,
        "state": "running",
    } | {key: value for key, value in changes.items() if key not in pressure}


def record(path, samples, state=State.RUNNING, logs_per_s=0, settings=None):
    """With `settings`, changes to SETTINGS, it is a trainer's run."""
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.reports_dir.mkdir()
    values = {} if settings is None else SETTINGS | settings
    spec = Spec(
        path.name,
        BEGAN,
        ["train"],
        trainer=None if settings is None else "made-up",
        settings={key: Setting(value, "default") for key, value in values.items()},
        display=Display(live=["sync_interval"], remedies=REMEDIES if values else {}),
    )
    folder.write_spec(spec)
    snapshot = Snapshot(state=state, clock=Clock(2.0 * len(samples)))
    for each in samples:
        for name, seconds in each["phase_seconds"].items():
            snapshot.phase_seconds[name] = snapshot.phase_seconds.get(name, 0) + seconds
    folder.write_snapshot(snapshot)
    timed = [each | {"time": BEGAN + 2 * (at + 1)} for at, each in enumerate(samples)]
    files.append(folder.usage_file, *timed)
    logs = [{"step": n, "time": BEGAN + n / logs_per_s, "loss": 1} for n in range(9 * logs_per_s)]
    files.append(folder.reports_dir / "metrics.host.jsonl", *logs)
    return RunStatus.stored(folder)


def why(tmp_path, samples, **options):
    return explain(record(tmp_path / f"r{len(list(tmp_path.iterdir()))}", samples, **options))


def kinds(explanation):
    return [finding.kind for finding in explanation.findings]

"""What the keeper records for the verdicts, on real processes."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from azsup.hardware import cgroups, processes
from azsup.hardware.gpus import Gpu, GpuProcess, GpuReading, GpuWatcher
from azsup.keeper.telemetry.usage import Sampler, seconds_by_phase
from azsup.runs.snapshot import Attempt, OpenPhase, Snapshot

# It takes a step for each line that it is sent.
CROWD = """
import hashlib, os, subprocess, sys, threading, time
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
def spin(go):
    while go.acquire():
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            hashlib.sha256(bytes(2**18))  # Without the GIL.
        done.release()
done, gates = threading.Semaphore(0), [threading.Semaphore(0) for _ in range(4)]
for gate in gates:
    threading.Thread(target=spin, args=[gate], daemon=True).start()
for line in sys.stdin:
    if line == "spin\\n":
        [gate.release() for gate in gates], [done.acquire() for gate in gates]
    else:
        subprocess.run([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.4: 0"])
    print(flush=True)
"""


@pytest.fixture
def step():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CROWD], **pipes) as child:
        sampler = Sampler({}, None)

        def take(word):
            print(word, file=child.stdin, flush=True)
            child.stdout.readline()
            return sampler.sample([processes.look(child.pid)]).pressure

        assert take("spin") is None
        yield take


def test_four_threads_on_one_core_are_seen_to_queue(step):
    pressure = step("spin")
    assert pressure.cores == 1
    assert pressure.waiting_percent > 1.5 * pressure.cpu_percent > 0


def test_a_child_that_came_and_went_between_samples_is_counted(step):
    pressure = step("child")
    assert pressure.cpu_percent / 100 * pressure.span_s == pytest.approx(0.42, abs=0.1)


def test_open_phases_count_their_own_time_only():
    phases = [OpenPhase(5, 0, "epoch", 0, 10, 0, inner_s=3), OpenPhase(5, 1, "save", 0, 18, 0)]
    worker = OpenPhase(6, 0, "load", 0, 0, 0)
    attempt = Attempt(1, "", 0, 0, lead_pid=5, phases=[*phases, worker])
    snapshot = Snapshot(attempt=attempt, phase_seconds={"save": 3})
    assert seconds_by_phase(snapshot, 20) == {"epoch": 5, "save": 5}


def test_in_a_container_the_gpu_is_known_by_its_device_and_nobody_is_accused(monkeypatch):
    gpu = Gpu(0, util_percent=80, processes=(GpuProcess(2**22 + 1),))
    monkeypatch.setattr(GpuWatcher, "read", lambda self, wait_s: GpuReading((gpu,)))
    tree = [processes.look(os.getpid())]
    assert Sampler({}, None).sample(tree).run.gpus == []
    monkeypatch.setattr(processes, "open_files", lambda pid: ["/dev/nvidia-uvm"])
    sample = Sampler({}, None).sample(tree)
    assert (sample.run.gpu_util_percent, sample.gpu_strangers) == (80, None)


def test_a_process_that_is_gone_spoils_no_sample():
    me = processes.look(os.getpid())
    gone = replace(me, identity=replace(me.identity, pid=2**22 + 1), threads=3)
    sampler = Sampler({}, None)
    sampler.sample([gone])
    assert sampler.sample([replace(gone, cpu_s=gone.cpu_s + 1)]).pressure.span_s >= 0


VERSIONS = {
    "0::/pod/run\n": {
        "pod/cpu.max": "150000 100000",
        "pod/cpu.stat": "usage_usec 9\nnr_periods 40\nnr_throttled 30\n",
        "pod/run/cpu.max": "max 100000",
        "pod/run/memory.max": "max\n",
        "pod/memory.max": "1000\n",
        "pod/memory.current": "900\n",
        "pod/memory.stat": "anon 600\nactive_file 100\ninactive_file 200\n",
    },
    "2:cpu,cpuacct:/pod/run\n1:memory:/pod/run\n": {
        "cpu,cpuacct/pod/cpu.cfs_quota_us": "150000\n",
        "cpu,cpuacct/pod/cpu.cfs_period_us": "100000\n",
        "cpu,cpuacct/pod/cpu.stat": "nr_periods 40\nnr_throttled 30\n",
        "memory/pod/run/memory.limit_in_bytes": f"{2**63 - 4096}\n",
        "memory/pod/memory.limit_in_bytes": "1000\n",
        "memory/pod/memory.usage_in_bytes": "900\n",
        "memory/pod/memory.stat": "active_file 0\ntotal_active_file 100\ntotal_inactive_file 200\n",
    },
}


@pytest.mark.parametrize("membership", VERSIONS, ids=["v2", "v1"])
def test_throttling_and_headroom_come_from_the_cgroup_that_binds(tmp_path, membership):
    for name, text in {**VERSIONS[membership], "self": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cpu = cgroups.cpu_limit(tmp_path, tmp_path / "self")
    assert (cpu.cpus, cpu.periods()) == (1.5, (40, 30))
    assert cgroups.memory_limit(tmp_path, tmp_path / "self").headroom_bytes() == 400

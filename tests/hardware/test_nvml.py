import json
import os
import subprocess
import sys

import pytest

from azsup.hardware.gpus import Gpu, visible
from tests.nvml.stand_in import DRIVER_MISMATCH, GIB, THERMAL, uuid

IDLE = "import time\nprint('up')\ntime.sleep(600)"


def read(nvml, **env):
    code = (
        "from azsup.hardware.machine import read_hardware\n"
        "from azsup.runs.records import dumps\n"
        "print(dumps(read_hardware()))"
    )
    variables = os.environ | nvml.env | env
    return json.loads(
        subprocess.check_output([sys.executable, "-c", code], env=variables, timeout=60)
    )


def test_the_real_bindings_read_every_value(nvml):
    nvml.show({"util": 14, "used": 3 * GIB, "throttle": THERMAL, "processes": {77: GIB, 78: -1}})
    (gpu,) = read(nvml)["gpus"]
    assert (gpu["util_percent"], gpu["free_bytes"], gpu["power_w"]) == (14, 9 * GIB, 20)
    assert (gpu["uuid"], gpu["capability"], gpu["throttled"]) == (uuid(0), [8, 6], ["thermal"])
    assert gpu["processes"] == [{"pid": 77, "used_bytes": GIB}, {"pid": 78, "used_bytes": None}]


def test_not_supported_is_unknown_and_never_zero(nvml):
    nvml.show(dict.fromkeys(["util", "total", "temperature", "power_mw", "throttle", "processes"]))
    (gpu,) = read(nvml)["gpus"]
    keys = ["util_percent", "total_bytes", "temperature_c", "power_w", "throttled", "processes"]
    assert [gpu[key] for key in keys] == [None] * 6


def test_a_mismatched_driver_is_a_problem_and_not_an_absent_gpu(nvml):
    nvml.show({}, init_error=DRIVER_MISMATCH)
    assert "mismatch" in read(nvml)["gpu_problem"]
    assert read(nvml, CUDA_VISIBLE_DEVICES="")["gpu_problem"] is None


def test_a_hung_nvml_blocks_neither_the_run_nor_its_stop(azsup, nvml):
    nvml.show({"util": "hang"})
    azsup.start(IDLE)
    azsup.until(lambda status: azsup.folder().usage_file.exists())
    assert azsup.status()["gpu_util_percent"] is None
    azsup("stop", "r")
    assert azsup.status()["state"] == "stopped"
    assert read(nvml)["gpu_problem"]


def test_gpu_use_is_shown_and_no_nvml_pid_is_ever_signalled(azsup, nvml):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            azsup.start(IDLE)
            holders = {azsup.status()["pid"]: 2 * GIB, bystander.pid: GIB}
            nvml.show({"util": 99}, {"util": 14, "processes": holders})
            status = azsup.until(lambda status: status["gpu_bytes"])
            assert (status["gpu_util_percent"], status["gpu_bytes"]) == (14, 2 * GIB)
            azsup("stop", "r", "--now")
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_a_retry_waits_until_the_gpu_memory_is_freed(azsup, nvml):
    azsup.start(IDLE, "--retries", 1)
    pid = azsup.until_output("up")["pid"]
    nvml.show({"processes": {pid: GIB}})
    azsup.until(lambda status: status["gpu_bytes"])
    os.kill(pid, 9)
    status = azsup.until(lambda status: "GPU memory to be freed" in azsup.journal())
    assert status["attempt"] == 1
    nvml.show({})
    azsup.until(lambda status: status["attempt"] == 2)


CARDS = [
    Gpu(0, "GPU-aa11", capability=(7, 5)),
    Gpu(1, "GPU-bb22", capability=(8, 9)),
    Gpu(2, "GPU-bb33", capability=(7, 5)),
]


@pytest.mark.parametrize(
    ("environment", "indices"),
    [
        ({}, [1, 0, 2]),
        ({"CUDA_VISIBLE_DEVICES": "0"}, [1]),
        ({"CUDA_VISIBLE_DEVICES": "2,0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [2, 0]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-bb33, GPU-a"}, [2, 0]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-aa11,GPU-bb,2"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"CUDA_VISIBLE_DEVICES": "-1,0"}, []),
    ],
)
def test_visible_gpus_follow_cudas_rules(environment, indices):
    assert [gpu.index for gpu in visible(CARDS, environment)] == indices

import os
import subprocess
import sys
import venv

from gpu_check import offline


def test_what_the_machine_has_is_not_downloaded_and_all_else_is():
    names = {offline._name(each) for each in offline.requirements(offline.USUALLY_PRESENT)}
    assert names.isdisjoint(offline.USUALLY_PRESENT)
    assert names >= {"pip", "hatchling", "nvidia-ml-py", "gymnasium", "pytest-timeout"}


def test_the_new_environment_sees_the_packages_of_a_virtual_one(tmp_path):
    venv.create(tmp_path, symlinks=True)
    offline._inherit_packages(tmp_path)
    code = "import pytest; print(pytest.__file__)"
    found = subprocess.check_output([tmp_path / "bin" / "python", "-I", "-c", code], text=True)
    assert found.strip() == sys.modules["pytest"].__file__


def test_a_folder_without_wheels_gets_the_command_that_fills_it(tmp_path):
    command = [offline.ROOT / "scripts" / "gpu-check", "--device", "cpu", "--wheels", tmp_path]
    env = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert f"scripts/gpu-wheels {tmp_path}" in done.stderr

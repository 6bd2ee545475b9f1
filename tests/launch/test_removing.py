import os
import shutil
import subprocess

import pytest

from azsup.errors import UserError
from azsup.launch.removing import remove_run
from azsup.runs import files
from tests.driver import COMMAND
from tests.report.recorded import empty_run

# In a user namespace of its own, root is held to a file's mode like anyone else.
UNPRIVILEGED = ["unshare", "--user"] if os.geteuid() == 0 else []


def test_a_read_only_folder_goes_too_and_so_does_what_an_earlier_failure_hid(azsup):
    folder = empty_run(azsup.home, "r")
    for path in (folder.checkpoints_dir / "a/b", azsup.home / "runs/.removed-1/a"):
        path.mkdir(parents=True)
        (path / "weights").touch()
        (path / "link").symlink_to(azsup.cwd)
        path.chmod(0o500)
    azsup.cwd.chmod(0o500)
    subprocess.run([*UNPRIVILEGED, *COMMAND, "rm", "r"], check=True)
    assert os.listdir(azsup.home / "runs") == [] and azsup.cwd.stat().st_mode & 0o777 == 0o500


def test_a_run_that_cannot_be_deleted_stays_listed(azsup, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", "weights")

    folder = empty_run(azsup.home, "r")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="cannot delete weights"):
        patch.setattr(shutil, "rmtree", refuse)
        remove_run(folder)
    assert azsup.status()["state"] == "finished"


def test_a_run_of_a_newer_version_is_left_alone(azsup):
    folder = empty_run(azsup.home, "r")
    files.replace(folder.spec_file, files.read(folder.spec_file) | {"version": 2})
    assert "newer azsup" in azsup("rm", "r", expect=2).stderr
    assert folder.checkpoints_dir.exists()

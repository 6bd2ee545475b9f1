import subprocess

import pytest


class Project:
    """The folder that runs are started in."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *words]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self, files):
        self.write(files)
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "work")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def project(azsup):
    return Project(azsup.cwd)

"""`--notify`: the user's command, run with the facts in its environment."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping

from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Snapshot
from azsup.runs.spec import Spec

_LIMIT_S = 60


class Notifier:
    def __init__(self, folder: RunFolder, spec: Spec, environment: Mapping[str, str]) -> None:
        self._folder, self._spec, self._environment = folder, spec, environment
        self._threads: list[threading.Thread] = []
        self.sessions: set[int] = set()

    def send(self, event: str, snapshot: Snapshot, kind: str = "", message: str = "") -> None:
        if self._spec.policy.notify is None:
            return
        facts = {
            "AZSUP_EVENT": event,
            "AZSUP_NAME": self._folder.name,
            "AZSUP_DIR": str(self._folder.path),
            "AZSUP_STATE": snapshot.state.value,
            "AZSUP_CAUSE": kind,
            "AZSUP_MESSAGE": message.replace("\0", ""),
            "AZSUP_EXIT_CODE": "" if snapshot.exit_code is None else str(snapshot.exit_code),
        }
        cwd = self._spec.origin.cwd
        try:
            process = subprocess.Popen(
                ["/bin/sh", "-c", self._spec.policy.notify],
                cwd=cwd if os.path.isdir(cwd) else "/",
                env={**self._environment, **facts},
                start_new_session=True,
            )
        except OSError as error:
            self._folder.journal("warning", f"the --notify command could not start: {error}")
            return
        self.sessions.add(process.pid)
        self._threads.append(threading.Thread(target=self._wait, args=(process,)))
        self._threads[-1].start()

    def _wait(self, process: "subprocess.Popen[bytes]") -> None:
        try:
            status = process.wait(_LIMIT_S)
            problem = f"exited with status {status} (see keeper.log)" if status else None
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            problem = f"was ended after {_LIMIT_S} s"
        if problem:
            self._folder.journal("warning", f"the --notify command {problem}")

    def finish(self) -> None:
        for thread in self._threads:
            thread.join()

"""The keys that change a run. Requests are made in order, away from the thread that draws."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from textual.app import App

from azsup.errors import UserError
from azsup.launch import requests
from azsup.launch.keepers import current_status
from azsup.runs.folder import RunFolder
from azsup.runs.in_force import values_of
from azsup.runs.status import RunStatus
from azsup.runs.text import inert
from azsup.tui.view_state import ViewState

Request = Callable[[RunFolder], object]
_FLUSH_PATIENCE_S = 5.0


class Steering:
    def __init__(
        self, app: App[Any], view: ViewState, asked: Callable[[], None], sent: Callable[[], None]
    ) -> None:
        self._app, self._view, self._asked, self._sent = app, view, asked, sent
        self._queue: queue.SimpleQueue[tuple[RunFolder, str, Request] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="requests", daemon=True)
        self._thread.start()

    def flush(self) -> None:
        """So that a key pressed just before quitting is not lost."""
        self._queue.put(None)
        self._thread.join(_FLUSH_PATIENCE_S)

    def pause(self) -> None:
        if status := self._run(live=True):
            self._ask(status, "resume" if status.wanted.pause else "pause", _toggle_pause)

    def cycle(self) -> None:
        if not (status := self._run(live=True)):
            return
        if key := status.spec.display.cycle:
            self._ask(status, f"{key}={_next_value(status)}", _cycle)
        else:
            self.tell(f'"{status.name}" has no modes to step through. Press e for its settings')

    def stop(self) -> None:
        from azsup.tui.dialogs.confirm import ConfirmStop

        if status := self._run(live=True):
            hurry = status.wanted.stop

            def answered(yes: bool | None) -> None:
                if yes:
                    self._ask(status, "stop", lambda folder: requests.stop(folder, hurry))

            self._app.push_screen(ConfirmStop(status), answered)

    def checkpoint(self) -> None:
        if status := self._run(live=True):
            self._ask(status, "checkpoint", requests.save)

    def resume(self) -> None:
        from azsup.tui.dialogs.resume import Resume

        status = self._run(live=False)
        if status and status.state.ended:
            self._app.push_screen(Resume(status), self._done)
        elif status and status.wanted.pause:
            self._ask(status, "resume", requests.unpause)
        elif status:
            self.tell(f'"{status.name}" is already {status.state}')

    def edit(self) -> None:
        from azsup.tui.dialogs.edit import EditSettings

        if status := self._run(live=True):
            self._app.push_screen(EditSettings(status), self._done)

    def new(self) -> None:
        from azsup.tui.dialogs.new_run import NewRun

        def started(names: Sequence[str] | None) -> None:
            if names:
                self._view.awaited, self._view.run_filter = names[0], ""
                self._sent()

        self._app.push_screen(NewRun(), started)

    def tell(self, message: str, trouble: bool = True) -> None:
        self._app.notify(
            inert(message), severity="warning" if trouble else "information", markup=False
        )

    def _done(self, notes: Sequence[str] | None) -> None:
        for note in notes or ():
            self.tell(note, trouble=False)
        self._sent()

    def _run(self, live: bool) -> RunStatus | None:
        status = self._view.status
        if status is None:
            self.tell("No run is selected. Press n to start one")
        elif live and status.state.ended:
            self.tell(f'"{status.name}" has ended ({status.state}). Press r to resume it')
            return None
        return status

    def _ask(self, status: RunStatus, label: str, request: Request) -> None:
        self._view.asking[status.name] = label
        self._queue.put((status.folder, label, request))
        self._asked()

    def _serve(self) -> None:
        while work := self._queue.get():
            folder, label, request = work
            try:
                request(folder)
                # From here on the run's own files say that it is pending.
                self._view.runs = self._view.runs | {folder.name: current_status(folder)}
            except (UserError, OSError) as error:
                self.tell(str(error))
            except Exception as error:  # The next request must still be served.
                self.tell(f"cannot {label}: {error!r}")
            if self._view.asking.get(folder.name) == label:
                self._view.asking.pop(folder.name, None)
            self._sent()


def _toggle_pause(folder: RunFolder) -> None:
    (requests.unpause if current_status(folder).wanted.pause else requests.pause)(folder)


def _next_value(status: RunStatus) -> object:
    key, values = str(status.spec.display.cycle), status.spec.display.cycle_values
    chosen = values_of(status.next_settings).get(key)
    return values[(values.index(chosen) + 1) % len(values) if chosen in values else 0]


def _cycle(folder: RunFolder) -> None:
    status = current_status(folder)
    requests.change_settings(folder, [f"{status.spec.display.cycle}={_next_value(status)}"])

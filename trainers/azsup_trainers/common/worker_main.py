"""The life of one worker of a `WorkerPool`."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

_BEAT_INTERVAL_S = 0.1


def _end_with(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)


def _portable(error: Exception) -> Exception | None:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return None
    return error


def _serve(connection: Connection) -> None:
    unsent, sent_at = 0.0, 0.0

    def send(kind: str, content: Any) -> None:
        connection.send_bytes(pickle.dumps((kind, content), protocol=5))

    def beat(done: float, flush: bool = False) -> None:
        nonlocal unsent, sent_at
        unsent += done
        if flush or time.monotonic() - sent_at >= _BEAT_INTERVAL_S:
            send("beat", unsent)
            unsent, sent_at = 0.0, time.monotonic()

    sys.path[:] = pickle.loads(connection.recv_bytes())
    setup = connection.recv_bytes()
    try:
        work = pickle.loads(setup)()
        send("ready", None)
        while True:
            result = work(pickle.loads(connection.recv_bytes()), beat)
            if unsent:
                beat(0, flush=True)
            send("result", result)
    except Exception as error:
        send("error", (traceback.format_exc(), _portable(error)))


def main() -> None:
    # The trainer decides when its workers end: it may need them in order to save.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _name, descriptor, parent_pid = sys.argv[1:]  # The name is there for ps and the dashboard.
    threading.Thread(target=_end_with, args=(int(parent_pid),), daemon=True).start()
    try:
        _serve(Connection(int(descriptor)))
    except (EOFError, OSError):
        os._exit(1)  # The trainer is gone, and its own error is the one worth reading.


if __name__ == "__main__":
    main()

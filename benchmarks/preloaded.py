"""`python preloaded.py SOCKET ARGS...` runs a script in a fork of a process that has loaded torch.

Importing torch costs several times what a short trial does. The fork prints to this process's
output, and ends when this process does.
"""

import json
import os
import socket
import socketserver
import sys
import threading
from pathlib import Path


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def __init__(self, path, main):
        """Each fork calls `main(ARGS)`, and leaves its count of steps in its run's folder."""
        super().__init__(str(path), None)
        self._main = main

    def finish_request(self, request, _):
        from torch.optim.optimizer import register_optimizer_step_post_hook

        message, (output,), *_ = socket.recv_fds(request, 1 << 16, 1)
        run_dir, arguments = json.loads(message)
        steps, ending = [], threading.Lock()
        register_optimizer_step_post_hook(lambda *_: steps.append(None))

        def end():
            ending.acquire()
            Path(run_dir, "steps").write_text(str(len(steps)))
            os._exit(0)

        threading.Thread(target=lambda: (request.recv(1), end())).start()
        with open(output, "w", buffering=1) as sys.stdout:
            self._main(arguments)
        end()


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        message = json.dumps([os.environ["AZSUP_RUN_DIR"], sys.argv[2:]])
        socket.send_fds(connection, [message.encode()], [sys.stdout.fileno()])
        connection.recv(1)

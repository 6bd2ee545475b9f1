"""A program in a real pseudo-terminal, and the screen that its output makes."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time

import pyte


class Terminal:
    def __init__(self, command, columns=120, rows=40, env=None, cwd=None):
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.received = bytearray()
        self.received_at = 0.0
        self._fed = 0
        self._master, slave = os.openpty()
        self._set_size(columns, rows)
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")
        }
        self.started_at = time.monotonic()
        self.process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=cwd,
            env=inherited | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | (env or {}),
            start_new_session=True,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def resize(self, columns, rows):
        self.text()
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def receive(self, wait_s):
        """Whether anything came. It is interpreted only when the screen is looked at."""
        came = False
        while select.select([self._master], [], [], 0 if came else wait_s)[0]:
            try:
                self.received += os.read(self._master, 1 << 16)
            except OSError:  # The program has gone.
                time.sleep(0 if came else min(wait_s, 0.02))
                break
            came, self.received_at = True, time.monotonic()
        return came

    def watch(self, seconds):
        until = time.monotonic() + seconds
        while (left_s := until - time.monotonic()) > 0:
            self.receive(left_s)

    def text(self):
        self._stream.feed(bytes(self.received[self._fed :]))
        self._fed = len(self.received)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def until(self, condition, patience_s=60):
        """Waits for a text or a test of the screen. Returns when the bytes that made it came."""
        holds = (lambda text: condition in text) if isinstance(condition, str) else condition
        give_up_at = time.monotonic() + patience_s
        while not holds(self.text()):
            while not self.receive(0.2):
                assert time.monotonic() < give_up_at, f"no {condition!r} in:\n{self.text()}"
            assert time.monotonic() < give_up_at, f"no {condition!r} in:\n{self.text()}"
        return self.received_at

    def exit_status(self, patience_s=30):
        give_up_at = time.monotonic() + patience_s
        while self.process.poll() is None and time.monotonic() < give_up_at:
            self.receive(0.05)
        self.receive(0)
        return self.process.poll()

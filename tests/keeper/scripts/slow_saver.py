"""Takes its argument's seconds to save on SIGTERM, on rank 0 or on every rank."""

import os
import signal
import sys
import time


def save(*_):
    signal.signal(signal.SIGTERM, lambda *_: say("signalled twice"))
    say("saving")
    if rank > 0 and "--rank-0-saves" in sys.argv:
        sys.exit(143)
    time.sleep(float(sys.argv[1]))
    say("SAVED")
    sys.exit(0)


def say(text):
    os.write(1, f"{text}\n".encode())


rank = int(os.environ.get("RANK", "0"))
signal.signal(signal.SIGTERM, save)
say(f"ready as {os.getpid()}")
time.sleep(300)

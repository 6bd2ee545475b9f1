"""File locks. One is held for as long as any process has its descriptor, and no longer."""

import errno
import fcntl
import os
import time
from pathlib import Path


def acquire(path: Path, patience_s: float = 0.25, required: bool = True) -> int | None:
    """A descriptor that holds the lock, or None. Retries, since `is_held` holds it for a moment."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    give_up_at = time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= give_up_at:
                os.close(descriptor)
                return None
            time.sleep(0.01)
        except OSError:
            if required:
                os.close(descriptor)
                raise OSError(errno.ENOLCK, "this disk has no file locks", str(path)) from None
            return descriptor
        else:
            return descriptor


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False

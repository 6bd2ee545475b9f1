"""When the work would be done on a real card: the prediction of how busy it is.

The host's clock runs on by `LAUNCH_S` for each launch, and by the measured CPU time that the
launching threads spend outside the simulation. A card starts a kernel once it is launched and the
one before is done. A wait moves the host's clock on to the end of what it waits for.

Streams do not overlap here, and time spent waiting for another process or a disk is not seen.
"""

import contextlib
import statistics
import threading
import time
from collections import Counter

from simcuda import counts

LAUNCH_S = 10e-6
_host_at = _end_at = _overhead_s = 0.0
_free_at = Counter()


class _Thread(threading.local):
    depth = 0
    left_at = None  # Its CPU time when it last left the simulation, once it has launched work.


_thread = _Thread()


def reset():
    global _host_at, _end_at
    _host_at = _end_at = 0.0
    _free_at.clear()
    _thread.left_at = None


def calibrate(call):
    """Find what the way into the simulation and out costs, from a call that does nothing else."""
    global _overhead_s
    _overhead_s, _thread.left_at, samples = 0.0, time.thread_time(), []
    for _ in range(100):
        before = _host_at
        call()
        samples.append(_host_at - before)
    _overhead_s = statistics.median(samples)


@contextlib.contextmanager
def simulating():
    """CPU time in here stands for the card's work, and is not the host's own."""
    if not _thread.depth:
        catch_up()
    _thread.depth += 1
    try:
        yield
    finally:
        _thread.depth -= 1
        if not _thread.depth and _thread.left_at is not None:
            _thread.left_at = time.thread_time()


def catch_up():
    """Count this thread's own work since it left the simulation."""
    if _thread.left_at is not None and not _thread.depth:
        before, _thread.left_at = _thread.left_at, time.thread_time()
        _host_works(max(0.0, _thread.left_at - before - _overhead_s))


def on_host(op, args, kwargs):
    """An operator on host tensors is the host's own work."""
    started = time.thread_time()
    result = op(*args, **kwargs)
    if _thread.left_at is not None:
        _host_works(time.thread_time() - started)
    return result


def launch(index, launches, gpu_s):
    """Returns the time at which this work is done."""
    global _host_at
    if _thread.left_at is None:
        _thread.left_at = time.thread_time()
    _host_at += launches * LAUNCH_S
    _free_at[index] = max(_free_at[index], _host_at) + gpu_s
    _reach(_free_at[index])
    return _free_at[index]


def now():
    catch_up()
    return _host_at


def wait_until(done_at):
    global _host_at
    catch_up()
    _host_at = max(_host_at, done_at)


def _host_works(seconds):
    global _host_at
    _host_at += seconds
    counts.now()["host_s"] += seconds
    _reach(_host_at)


def _reach(at):
    global _end_at
    if at > _end_at:
        counts.now()["predicted_s"] += at - _end_at
        _end_at = at

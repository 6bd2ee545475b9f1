"""Memory, streams and the order of work.

Work is done at once, but is not *known* to be done until something has waited for it. A clock
says, for each stream, how much of its work the clock's owner has waited for.
"""

import os
import threading
import warnings
from collections import Counter

import torch

from simcuda import counts, timeline
from simcuda.counts import fault

HOST = -1
DONE_AT = "done at"  # In a clock, beside the streams: the predicted end of its work.
capacity = usable = 0  # Bytes. Contexts and other programs take the difference.
capability, no_math, capture_fault = (8, 6), False, ""
allocated, peak = Counter(), Counter()
contexts = set()
host_clock, all_work = Counter(), Counter()
capture = None
sync_debug = "default"
_default_streams = {}


class _Thread(threading.local):
    device = 0
    target = None  # The device that the running torch function was told to use.
    ambient = HOST  # That of its inputs, and so of the tensors that it makes for itself.

    def __init__(self):
        self.streams = {}


thread = _Thread()


def reset():
    """New cards, as the environment describes them. Tensors left from older ones do not count."""
    global allocated, capability, capacity, capture, capture_fault, no_math, sync_debug, usable
    capacity = int(os.environ.get("SIMCUDA_MIB", 12288)) * 2**20
    taken = int(os.environ.get("SIMCUDA_TAKEN_MIB", 0)) * 2**20
    usable = capacity - taken - min(400 * 2**20, capacity // 4)
    capability = tuple(map(int, os.environ.get("SIMCUDA_CAPABILITY", "8.6").split(".")))
    no_math = bool(os.environ.get("SIMCUDA_NO_MATH"))
    capture_fault = os.environ.get("SIMCUDA_CAPTURE", "")
    allocated, capture, sync_debug, thread.device = Counter(), None, "default", 0
    for each in (peak, contexts, host_clock, all_work, _default_streams, thread.streams):
        each.clear()


def count():
    visible, cards = os.environ.get("CUDA_VISIBLE_DEVICES"), int(os.environ.get("SIMCUDA_CARDS", 1))
    names = [str(n) for n in range(cards)] if visible is None else visible.split(",")
    return sum(name.startswith("GPU-") or (name.isdigit() and int(name) < cards) for name in names)


def index_of(device):
    if device is None or isinstance(device, int):
        return thread.device if device is None else device
    device = torch.device(device)
    return HOST if device.type != "cuda" else index_of(device.index)


def name_of(index):
    return torch.device("cpu") if index == HOST else torch.device("cuda", index)


def start(index):
    if index not in contexts:
        if not count():
            raise fault("No CUDA GPUs are available")
        if not 0 <= index < count():
            raise fault("CUDA error: invalid device ordinal")
        if usable <= 0:
            raise fault("CUDA error: out of memory", torch.AcceleratorError)
        contexts.add(index)
        counts.now()[f"context on {index}"] += 1


def merge(clock, other):
    for stream, tick in list(other.items()):
        clock[stream] = max(clock[stream], tick)


def host_waits(clock, kind="syncs"):
    if capture:
        raise fault("CUDA error: operation not permitted when stream is capturing (a sync)")
    counts.now().update([kind, f"{kind} at {counts.site()}"])
    if kind == "syncs" and sync_debug == "error":
        raise fault("called a synchronizing CUDA operation")
    if kind == "syncs" and sync_debug == "warn":
        warnings.warn_explicit(
            "called a synchronizing CUDA operation", UserWarning, *counts.caller()
        )
    host_has_seen(clock)


def host_has_seen(clock):
    merge(host_clock, clock)
    timeline.wait_until(clock[DONE_AT])


class Stream:
    def __init__(self, device=None, priority=0):
        self.index = index_of(device)
        start(self.index)
        self.device, self.clock = name_of(self.index), Counter()
        self.freed = Counter()  # Other streams' last use of memory that this one may hand out.

    def wait_event(self, event):
        merge(self.clock, event.clock)

    wait_stream = wait_event

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self):
        host_waits(self.clock)


class Event:
    def __init__(self, enable_timing=False, blocking=False, interprocess=False):
        self.clock, self._asked = Counter(), True

    def record(self, stream=None):
        self.clock, self._asked = (stream or current_stream()).clock.copy(), False
        self._at = max(self.clock[DONE_AT], timeline.now())

    def elapsed_time(self, end):
        """Predicted milliseconds."""
        if not end.clock <= host_clock:
            raise fault("CUDA error: device not ready")
        return 1000 * (end._at - self._at)

    def wait(self, stream=None):
        (stream or current_stream()).wait_event(self)

    def query(self):
        """As late as can be: not done when first asked."""
        done, self._asked = self._asked, True
        if done:
            host_has_seen(self.clock)
        return done

    def synchronize(self):
        if capture or not self.clock <= host_clock:
            host_waits(self.clock, "event_waits")


def current_stream(device=None):
    index = index_of(device)
    if index not in _default_streams:
        _default_streams[index] = Stream(index)
    return thread.streams.get(index) or _default_streams[index]


def enqueue(stream, reads, writes, spent):
    counts.now().update(spent)
    merge(stream.clock, host_clock)
    stream.clock[DONE_AT] = timeline.launch(stream.index, spent["launches"], spent["gpu_s"])
    all_work[DONE_AT] = max(all_work[DONE_AT], stream.clock[DONE_AT])
    stream.clock[stream] += 1
    all_work[stream] = tick = stream.clock[stream]
    for blocks, writing in ((reads, False), (writes, True)):
        for block in blocks:
            if not block.is_ready(stream.clock, writing):
                raise fault("simcuda: race: used on one stream without waiting for another")
            block.used[stream] = tick
            if writing:
                block.written[stream] = tick


def host_touches(block, writing):
    if block and not block.is_ready(host_clock, writing):
        raise fault("simcuda: race: the host uses pinned memory before its copy's event is done")


def reserve(index, nbytes):
    if allocated[index] + nbytes > usable:
        message = f"CUDA out of memory. Tried to allocate {nbytes / 2**20:.2f} MiB. GPU {index}"
        raise fault(message, torch.OutOfMemoryError)
    allocated[index] += nbytes
    peak[index] = max(peak[index], allocated[index])
    phase = counts.now()
    phase["peak_bytes"] = max(phase["peak_bytes"], allocated[index])


class Block:
    """One allocation: on a card, or pinned on the host."""

    nbytes = 0

    def __init__(self, storage, device):
        self.device, self.used, self.written, self.recorded = device, Counter(), Counter(), set()
        if device != HOST:
            self.home, self.allocated = current_stream(device), allocated
            merge(self.home.clock, host_clock)
            freed, self.home.freed = self.home.freed, Counter()
            if not freed <= self.home.clock and not capture:
                raise fault("simcuda: race: memory is reused while in use (no record_stream)")
            self.resize(storage.nbytes())
        storage.block = self

    def resize(self, nbytes):
        nbytes = -(-nbytes // 512) * 512
        reserve(self.device, nbytes - self.nbytes)
        self.nbytes = nbytes

    def is_ready(self, clock, writing):
        before = self.used if writing else self.written
        return all(clock[stream] >= tick for stream, tick in before.items())

    def __del__(self):
        if self.nbytes:
            self.allocated[self.device] -= self.nbytes
            for stream, tick in self.used.items():
                if stream is not self.home and stream not in self.recorded:
                    self.home.freed[stream] = max(self.home.freed[stream], tick)


def block_of(tensor):
    try:
        return tensor.untyped_storage().__dict__.get("block")
    except (NotImplementedError, RuntimeError):  # No storage.
        return None


def device_of(tensor):
    block = block_of(tensor)
    return block.device if block else HOST


def tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)

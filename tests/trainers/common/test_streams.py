import contextlib

import pytest
import torch

from azsup_trainers.common.streams import Streams, Waits

GPU = torch.device("cuda", 1)


class RecordingCuda:
    """Stands in for `torch.cuda` and for its tensors, and notes what is done on which stream."""

    def __init__(self, copies_are_done=False):
        self.calls, self.current, self.card = [], "compute", None
        self.streams_made, self.copies_are_done = 0, copies_are_done

    def Stream(self, device):
        self.streams_made += 1
        return "transfer"

    @contextlib.contextmanager
    def stream(self, stream):
        self.current = stream
        yield
        self.current = "compute"

    @contextlib.contextmanager
    def device(self, device):
        self.card = device
        yield
        self.card = None

    def current_stream(cuda, device):
        class Stream(str):
            def wait_event(self, event):
                cuda.calls.append(f"{self} waits for {event.after}")

        return Stream(cuda.current)

    def Event(cuda):
        class Event:
            def record(self, stream):
                self.after = cuda.calls[-1]
                cuda.calls.append(f"event on {stream}")

            def query(self):
                return cuda.copies_are_done

        return Event()

    def tensor(cuda, name):
        class Tensor:
            def pin_memory(self):
                cuda.calls.append(f"pin {name} for {cuda.card}")
                return self

            def to(self, device, non_blocking):
                cuda.calls.append(f"{'copy' if non_blocking else 'block'} {name} on {cuda.current}")
                return self

            def record_stream(self, stream):
                cuda.calls.append(f"keep {name} for {stream}")

        return Tensor()


def use(cuda, names, **options):
    streams = Streams(GPU, cuda=cuda, **options)
    for name, _ in streams.upload((name, streams.pin(cuda.tensor(name))) for name in names):
        cuda.calls.append(f"use {name} on {cuda.current}")
    return cuda.calls


def test_the_next_copy_starts_before_this_batch_is_used_and_events_order_the_streams():
    cuda = RecordingCuda()
    assert use(cuda, "ab") == [
        "pin a for cuda:1",
        "copy a on transfer",
        "event on transfer",
        "pin b for cuda:1",
        "copy b on transfer",
        "event on transfer",
        "compute waits for copy a on transfer",
        "keep a for compute",
        "use a on compute",
        "compute waits for copy b on transfer",
        "keep b for compute",
        "use b on compute",
    ]
    assert cuda.streams_made == 1


def test_a_finished_copy_is_not_waited_for_but_its_memory_is_still_kept():
    calls = use(RecordingCuda(copies_are_done=True), "a")
    assert calls[-3:] == ["event on transfer", "keep a for compute", "use a on compute"]


def test_streams_and_pinning_can_be_turned_off():
    cuda = RecordingCuda()
    assert use(cuda, "a", pin=False, overlap=False) == ["block a on compute", "use a on compute"]
    assert cuda.streams_made == 0


def test_on_the_cpu_tensors_pass_straight_through():
    streams, tensor = Streams(torch.device("cpu"), cuda=None), torch.arange(3)
    ((label, uploaded),) = streams.upload([("a", streams.pin(tensor))])
    assert label == "a"
    assert uploaded is tensor


def test_each_read_is_counted_and_timed():
    streams, waits = Streams(torch.device("cpu")), Waits()
    assert waits.mean_s is None
    assert streams.read(torch.tensor([1.0, 2.0]), waits) == [1.0, 2.0]
    waits.add(3.0)
    assert (waits.count, waits.longest_s) == (2, 3.0)
    assert waits.total_s > 3.0
    assert waits.mean_s == waits.total_s / 2


@pytest.mark.gpu
def test_batches_arrive_whole_on_a_busy_gpu(request):
    streams = Streams(torch.device("cuda", 0))
    width = 64 if "simulated_card" in request.fixturenames else 2048
    busy = torch.randn(width, width, device="cuda")
    sums = []
    for _, tensor in streams.upload((n, streams.pin(torch.full((1 << 20,), n))) for n in range(50)):
        busy = (busy @ busy).tanh()
        sums.append(tensor.sum())
    assert streams.read(torch.stack(sums), Waits()) == [n << 20 for n in range(50)]

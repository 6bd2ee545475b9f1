"""`torch.cuda`, and the few other places where torch has to be told that there is a card."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import torch

from simcuda import card
from simcuda.card import HOST, index_of, thread
from simcuda.counts import fault
from simcuda.graphs import CUDAGraph


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._index = index_of(device)

    @property
    def device(self):
        return card.name_of(self._index)

    def get_state(self):
        """A byte longer on a card, so that the two kinds do not fit each other."""
        state = super().get_state()
        return state if self._index == HOST else torch.cat([state, state[:1]])

    def set_state(self, state):
        if card.device_of(state) != HOST or len(state) != len(self.get_state()):
            raise fault("RNG state is wrong size, or not a torch.ByteTensor")
        return super().set_state(state if self._index == HOST else state[:-1])


def set_device(device):
    card.start(index_of(device))
    thread.device = index_of(device)


@contextlib.contextmanager
def device(which):
    before, thread.device = thread.device, index_of(which)
    try:
        yield
    finally:
        thread.device = before


@contextlib.contextmanager
def stream(which):
    before, thread.streams[which.index] = thread.streams.get(which.index), which
    try:
        with device(which.index):
            yield
    finally:
        thread.streams[which.index] = before


def synchronize(device=None):
    card.host_waits(card.all_work, "device_waits")


@contextlib.contextmanager
def graph(cuda_graph, pool=None, stream=None, capture_error_mode="global"):
    synchronize()
    with torch.cuda.stream(stream or card.Stream()):
        cuda_graph.capture_begin(pool)
        try:
            yield
        finally:
            cuda_graph.capture_end()


def get_device_properties(device=None):
    index = index_of(device)
    return SimpleNamespace(
        name="Simulated RTX 3060",
        major=card.capability[0],
        minor=card.capability[1],
        total_memory=card.capacity,
        multi_processor_count=28,
        uuid=f"{index:x}a1b2c3d-0000-4000-8000-00000000000{index:x}",
    )


def mem_get_info(device=None):
    return card.usable - card.allocated[index_of(device)], card.capacity


def _record_stream(tensor, stream):
    card.block_of(tensor).recorded.add(stream)


def _grouped(group):
    """Optimisers and clipping sort tensors by device in C++, which sees only the CPU."""

    def regroup(lists, with_indices):
        return {
            (next(t for t in found[0][0] if t is not None).device, dtype): found
            for (_, dtype), found in group(lists, with_indices).items()
        }

    return regroup


def _over_gloo(init):
    return lambda backend=None, *args, **kwargs: init("gloo", *args, **kwargs)


@contextlib.contextmanager
def installed():
    def nothing(*args, **kwargs):
        pass

    cuda = dict(
        {each.__name__: each for each in (set_device, device, stream, synchronize, graph)},
        Stream=card.Stream,
        Event=card.Event,
        CUDAGraph=CUDAGraph,
        current_stream=card.current_stream,
        get_device_properties=get_device_properties,
        mem_get_info=mem_get_info,
        device_count=card.count,
        is_available=lambda: card.count() > 0,
        is_initialized=lambda: bool(card.contexts),
        current_device=lambda: thread.device,
        get_arch_list=lambda: ["sm_75", "sm_80", "sm_86", "sm_90"],
        is_bf16_supported=lambda including_emulation=True: (
            including_emulation or card.capability >= (8,)
        ),
        is_current_stream_capturing=lambda: card.capture is not None,
        memory_allocated=lambda device=None: card.allocated[index_of(device)],
        max_memory_allocated=lambda device=None: card.peak[index_of(device)],
        max_memory_reserved=lambda device=None: card.peak[index_of(device)],
        reset_peak_memory_stats=lambda device=None: card.peak.clear(),
        set_sync_debug_mode=lambda mode: setattr(card, "sync_debug", mode),
        empty_cache=nothing,
        manual_seed=nothing,  # Dropout draws from the CPU's default generator.
        manual_seed_all=nothing,
    )
    group, init = torch._C._group_tensors_by_device_and_dtype, torch.distributed.init_process_group
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(torch.version, "cuda", "13.0"),
        mock.patch.object(torch, "Generator", Generator),
        mock.patch.object(torch.backends.cudnn, "version", lambda: 91000),
        mock.patch.object(torch.Tensor, "record_stream", _record_stream),
        mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", _grouped(group)),
        mock.patch.object(torch.distributed, "init_process_group", _over_gloo(init)),
    ):
        yield

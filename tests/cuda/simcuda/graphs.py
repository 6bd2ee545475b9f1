"""A graph is its recorded operators on the recorded memory. No Python runs in a replay."""

import contextlib
import os
import resource
import weakref
from collections import Counter

import torch
from torch.utils._pytree import tree_map_only

from simcuda import card, cost, counts, timeline
from simcuda.card import block_of, tensors_in
from simcuda.counts import fault


class _Address:
    """Like a pointer, it does not keep its memory alive."""

    def __init__(self, tensor, own):
        storage = tensor.untyped_storage()
        self.storage, self.nbytes, self.dtype = weakref.ref(storage), storage.nbytes(), tensor.dtype
        self.layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        self.key = own.get(block_of(tensor))  # None unless it is in the graph's pool.

    def tensor(self, scratch):
        storage = self.storage()
        if storage is None:
            if self.key is None:
                raise fault("simcuda: a graph uses memory that was freed after its capture")
            if self.key not in scratch:
                scratch[self.key] = torch.UntypedStorage(self.nbytes)
            storage = scratch[self.key]
        return torch.empty(0, dtype=self.dtype).set_(storage, *self.layout)


class _Pool(list):
    """Its graphs, oldest first."""

    nbytes = device = 0

    def __init__(self):
        self.allocated = card.allocated

    def __del__(self):
        self.allocated[self.device] -= self.nbytes


@contextlib.contextmanager
def _unwatched():
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.inference_mode():
        yield


class CUDAGraph:
    _pool, _invalid = None, False
    computes = True  # If not, a replay is counted, and its results are zeros.

    def __init__(self):
        self._steps, self._spent, self._undo, self._results = [], Counter(), {}, []
        self._reads, self._writes = weakref.WeakSet(), weakref.WeakSet()
        self._own, self._own_bytes = weakref.WeakKeyDictionary(), 0

    def __del__(self, card=card):
        if card.capture and self._pool is not None:  # pytorch/pytorch#161037
            card.capture._invalid = True

    def pool(self):
        return self._pool

    def capture_begin(self, pool=None, capture_error_mode="global"):
        if card.capture_fault == "dies":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()
        self._stream, self.thread = card.current_stream(), card.thread.streams
        self._pool = _Pool() if pool is None else pool
        self._pool.append(weakref.ref(self))
        self._before = card.allocated[self._stream.index]
        card.capture = self
        counts.now()["captures"] += 1

    def before(self, stream, written):
        if stream is not self._stream:
            raise fault("CUDA error: operation not permitted when stream is capturing (other work)")
        for tensor in written:
            if (block := block_of(tensor)) not in self._own and block not in self._undo:
                self._undo[block] = tensor.untyped_storage(), tensor.untyped_storage().clone()

    def record(self, op, name, args, kwargs, result, inputs, written, spent):
        def address(tensor):  # A host scalar becomes a constant.
            return _Address(tensor, self._own) if block_of(tensor) else tensor.clone()

        outputs = [t for t in tensors_in([result]) if not any(t is each for each in inputs)]
        self._own.update((block_of(t), object()) for t in outputs if block_of(t) not in self._own)
        self._reads.update(filter(None, map(block_of, inputs)))
        self._writes.update(filter(None, map(block_of, outputs + written)))
        self._own_bytes = max(self._own_bytes, card.allocated[self._stream.index] - self._before)
        if spent:
            step = tree_map_only(torch.Tensor, address, (args, kwargs, result))
            self._steps.append((op, name, *step))
            self._results += map(address, outputs)
            self._spent.update(spent)

    @timeline.simulating()
    def capture_end(self):
        card.capture = None
        with _unwatched():  # A capture runs nothing.
            for storage, saved in self._undo.values():
                storage.copy_(saved)
            self._spoil_results()
        self._undo.clear()
        if card.capture_fault == "fails":
            raise fault("CUDA error: operation failed due to a previous error during capture")
        if card.capture_fault == "lies":
            del self._steps[len(self._steps) // 2 :]
        if self._invalid:
            raise fault("CUDA error: capture invalidated: another graph was destroyed during it")
        pool, index = self._pool, self._stream.index
        more = max(0, self._own_bytes - pool.nbytes)
        card.reserve(index, more)
        pool.nbytes, pool.device = pool.nbytes + more, index

    def _spoil_results(self):
        self._fill_results(255)  # NaN in every kind of float.

    def _fill_results(self, byte):
        self._results = [each for each in self._results if each.storage() is not None]
        for each in self._results:
            each.storage().fill_(byte)

    @timeline.simulating()
    def replay(self):
        spent = {k: v for k, v in self._spent.items() if not k.startswith("launches")}
        spent |= {"launches": 1, "replays": 1, "graph_kernels": self._spent["launches"]}
        spent.setdefault("gpu_s", 0)
        card.enqueue(card.current_stream(), list(self._reads), list(self._writes), spent)
        scratch = {}
        with _unwatched():
            if not self.computes:
                self._fill_results(0)
                return
            for op, name, *step in self._steps:
                args, kwargs, kept = tree_map_only(_Address, lambda a: a.tensor(scratch), step)
                result = cost.compute(op, name, args, kwargs)
                for old, new in zip(tensors_in([kept]), tensors_in([result]), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)
            # A later graph of the pool may keep its results where this one works.
            for later in self._pool[self._pool.index(weakref.ref(self)) + 1 :]:
                if later():
                    later()._spoil_results()

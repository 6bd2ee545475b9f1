"""Counting, on the CPU, the calls that would make the host wait for a GPU."""

import contextlib

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_NEED_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_COPIES = {"tolist", "cpu", "numpy", "tensor"}


@contextlib.contextmanager
def counting_syncs():
    syncs = []

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if _NEED_VALUES & set(func.tags):
                syncs.append(str(func))
            return func(*args, **kwargs or {})

    class Copies(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if getattr(func, "__name__", None) in _COPIES:
                syncs.append(func.__name__)
            return func(*args, **kwargs or {})

    with Operators(), Copies():
        yield syncs

"""The Python side: `device="cuda"`, `.to`, `.device`, pinning, generators and autocast."""

import contextlib

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from simcuda import card, counts, timeline
from simcuda.card import HOST, block_of, device_of, tensors_in, thread
from simcuda.counts import fault

# CUDA's autocast runs these in fp32, and the CPU's, which does the rest here, does not.
_AUTOCAST_FP32 = {
    *("layer_norm", "group_norm", "softmax", "log_softmax", "softplus", "sum", "prod", "cumsum"),
    *("norm", "exp", "log", "pow", "__pow__", "__rpow__", "rsqrt", "reciprocal"),
}
_PROPERTIES = {
    Tensor.device: card.name_of,
    Tensor.is_cuda: lambda index: True,
    Tensor.is_cpu: lambda index: False,
}


class Functions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        with timeline.simulating():
            return self._call(func, args, dict(kwargs or {}))

    def _call(self, func, args, kwargs):
        name = getattr(func, "__name__", "")
        if name == "__get__":
            answer = _PROPERTIES.get(func.__self__)
            if answer and (index := device_of(args[0])) != HOST:
                return answer(index)
            return func(*args)
        if func is torch.device or func is torch._C._nn._parse_to:
            return func(*args, **kwargs)
        if func in _SPECIAL:
            return _SPECIAL[func](func, *args, **kwargs)

        ambient = max(map(device_of, tensors_in((*args, *kwargs.values()))), default=HOST)
        target, pin = None, kwargs.pop("pin_memory", False)
        if kwargs.get("device") is not None:
            target = card.index_of(kwargs["device"])
            if target != HOST:
                kwargs["device"] = "cpu"
        where = ambient if target is None else target
        if where != HOST and func in (torch.tensor, torch.as_tensor, Tensor.new_tensor):
            return _move(func(*args, **kwargs), where)
        if (generator := kwargs.get("generator")) is not None:
            wanted, given = card.name_of(where).type, generator.device.type
            if wanted != given:
                raise fault(f"Expected a '{wanted}' device type for generator but found '{given}'")
        with _placing(target, ambient), contextlib.ExitStack() as stack:
            if where != HOST and torch.is_autocast_enabled("cuda"):
                stack.enter_context(_as_cpu_autocast())
                if name in _AUTOCAST_FP32 and args[0].is_floating_point():
                    args = (args[0].float(), *args[1:])
            result = func(*args, **kwargs)
        return _pinned(result) if pin else result


@contextlib.contextmanager
def _placing(target, ambient=HOST):
    before, thread.target, thread.ambient = (thread.target, thread.ambient), target, ambient
    try:
        yield
    finally:
        thread.target, thread.ambient = before


@contextlib.contextmanager
def _as_cpu_autocast():
    before = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", True)
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    try:
        yield
    finally:
        torch.set_autocast_enabled("cpu", before[0])
        torch.set_autocast_dtype("cpu", before[1])


def _move(tensor, target, dtype=None, non_blocking=False, copy=False, **options):
    copy = copy or target != device_of(tensor)
    with _placing(target):
        return tensor.to(dtype or tensor.dtype, non_blocking, copy, **options)


def _to(func, tensor, *args, copy=False, **kwargs):
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
    if device is not None and device.type == "meta":
        return func(tensor, *args, **kwargs)
    like = args[0] if args and isinstance(args[0], Tensor) else None if device else tensor
    target = card.index_of(device) if like is None else device_of(like)
    return _move(tensor, target, dtype, non_blocking, copy, memory_format=layout)


def _pinned(tensor):
    card.start(thread.device)
    if card.capture and card.capture.thread is not thread.streams:
        raise fault("CUDA error: operation not permitted when stream is capturing (pinning)")
    card.Block(tensor.untyped_storage(), HOST)
    counts.now()["pins"] += 1
    return tensor


def _pin_memory(func, tensor):
    if device_of(tensor) != HOST:
        raise fault("cannot pin 'torch.cuda.Tensor' only dense CPU tensors can be pinned")
    return tensor if block_of(tensor) else _pinned(tensor.clone())


def _numpy(func, tensor, *args, **kwargs):
    if (index := device_of(tensor)) != HOST:
        if not kwargs.get("force"):
            raise fault(f"can't convert cuda:{index} device type tensor to numpy", TypeError)
        tensor = _move(tensor, HOST)
    card.host_touches(block_of(tensor), writing=True)  # An array's use cannot be seen.
    return func(tensor, *args, **kwargs)


def _on_host(func, tensor, *args, **kwargs):
    tensor = _move(tensor, HOST)
    card.host_touches(block_of(tensor), writing=False)
    return func(tensor, *args, **kwargs)


def _deepcopy(func, tensor, memo):
    if device_of(tensor) == HOST:
        return func(tensor, memo)
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _dropout(func, x, p=0.5, training=True, inplace=False):
    fused = device_of(x) != HOST and training and 0 < p < 1 and not inplace
    return torch.native_dropout(x, p, True)[0] if fused else func(x, p, training, inplace)


_SPECIAL = {
    Tensor.to: _to,
    Tensor.type_as: _to,
    Tensor.cpu: lambda func, t: _move(t, HOST),
    Tensor.cuda: lambda func, t, device=None, **more: _move(t, card.index_of(device), **more),
    Tensor.get_device: lambda func, t: device_of(t),
    Tensor.pin_memory: _pin_memory,
    Tensor.is_pinned: lambda func, t: bool(block_of(t)) and device_of(t) == HOST,
    Tensor.numpy: _numpy,
    Tensor.__array__: _numpy,
    Tensor.tolist: _on_host,
    Tensor.__repr__: _on_host,
    Tensor.__deepcopy__: _deepcopy,
    torch.nn.functional.dropout: _dropout,
}

"""Each operator, backward ones too: where it runs, whether CUDA would allow it, what it costs."""

import functools
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from simcuda import card, cost, timeline
from simcuda.card import HOST, block_of, device_of, tensors_in, thread
from simcuda.counts import fault

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_MIXED = "Expected all tensors to be on the same device"
_WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class _Facts(NamedTuple):
    name: str
    composite: bool
    written: list
    waits: bool


@functools.cache
def _facts(op):
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    known = torch._C._dispatch_has_kernel(op.name())
    arguments = enumerate(op._schema.arguments)
    written = [(n, a.name) for n, a in arguments if a.alias_info and a.alias_info.is_write]
    if op._opname == "native_batch_norm":  # Its schema does not say so.
        written = [(3, "running_mean"), (4, "running_var")]
    composite = known and has(_COMPOSITE) and not has("CPU")
    return _Facts(op._opname, composite, written, bool(_WAITING & {*op.tags}))


class Kernels(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Or the first operator would import the compiler.

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        facts, kwargs = _facts(op), kwargs or {}
        with torch._C.DisableTorchFunction(), timeline.simulating():
            if facts.composite:  # They arrive whole in inference mode.
                with self:
                    return op._op_dk(_COMPOSITE, *args, **kwargs)
            if op.is_view or torch.Tag.inplace_view in op.tags:
                return op(*args, **kwargs)
            return _run(op, facts, args, kwargs)


def _run(op, facts, args, kwargs):
    inputs = list(tensors_in((*args, *kwargs.values())))
    written = list(
        tensors_in(args[n] if n < len(args) else kwargs.get(k) for n, k in facts.written)
    )
    source = max(map(device_of, inputs), default=thread.ambient)
    target = source if thread.target is None else thread.target
    if facts.name == "copy_":
        source, target = device_of(args[1]), device_of(args[0])
    if source == target == HOST:
        for tensor in inputs:
            card.host_touches(block_of(tensor), any(tensor is each for each in written))
        return timeline.on_host(op, args, kwargs)

    stream = card.current_stream(source if target == HOST else target)
    crosses = facts.name in ("copy_", "_to_copy") and source != target
    if crosses:
        non_blocking = kwargs.get("non_blocking") or (len(args) > 2 and args[2])
        to_new_pinned = non_blocking and facts.name == "_to_copy" and target == HOST
        pinned = to_new_pinned or all(map(block_of, inputs))
        waits = HOST in (source, target) and not (non_blocking and (pinned or source == HOST))
        if card.capture and not pinned:
            raise fault("Cannot copy between CPU and CUDA tensors during CUDA graph capture")
    else:
        to_new_pinned, waits = False, _check(facts, args, inputs, written)
    if card.capture:
        card.capture.before(stream, written)

    result = cost.compute(op, facts.name, args, kwargs)
    outputs = [each for each in tensors_in([result]) if not any(each is t for t in inputs)]
    for tensor in (*outputs, *written):
        if not (block := block_of(tensor)):
            if target != HOST or to_new_pinned:
                card.Block(tensor.untyped_storage(), target)
        elif block.device != HOST and tensor.untyped_storage().nbytes() > block.nbytes:
            block.resize(tensor.untyped_storage().nbytes())

    if crosses:
        way = "to_device" if source == HOST else "to_host" if target == HOST else "between"
        spent = cost.of_copy(way, result)
    else:
        spent = cost.of_kernel(facts.name, args, inputs, outputs, written)
    if card.capture:
        card.capture.record(op, facts.name, args, kwargs, result, inputs, written, spent)
    elif spent:
        card.enqueue(stream, _blocks(inputs), _blocks(outputs + written), spent)
    if waits:
        card.host_waits(stream.clock)
    return result


def _blocks(tensors):
    return list(filter(None, map(block_of, tensors)))


def _check(facts, args, inputs, written):
    """Raise what CUDA would. Returns whether the host has to wait."""
    waits, compared = facts.waits, inputs
    if facts.name in _INDEXING:
        indices = list(tensors_in(args[1]))
        masks = any(index.dtype in (torch.bool, torch.uint8) for index in indices)
        fills = masks and len(indices) == 1 and len(args) > 2 and device_of(args[2]) == HOST
        waits = (masks and not fills) or HOST in map(device_of, indices)
        if device_of(args[0]) != HOST:  # Indices may come from the host.
            compared = [t for t in inputs if not any(t is index for index in indices)]
    devices = {device_of(t) for t in compared if t.dim() or device_of(t) != HOST}
    if len(devices := devices | {*map(device_of, written)}) > 1:
        found = " and ".join(str(card.name_of(index)) for index in sorted(devices))
        raise fault(f"{_MIXED}, but found {found} ({facts.name})")
    if facts.name.startswith("_fused_adam"):
        if HOST in map(device_of, inputs):
            raise fault(f"{_MIXED} (fused Adam's step or scale)")
        for same in zip(*args[:4], strict=True):
            layouts = {
                (t.dtype, *(t.stride(n) for n in range(t.dim()) if t.size(n) > 1)) for t in same
            }
            if len(layouts) > 1:
                raise fault("params, grads and moments must have same dtype, device, and layout")
    return waits

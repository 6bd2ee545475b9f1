"""Doing an operator, and a roofline guess at what it would take on an RTX 3060."""

import math

import torch
from torch.utils._pytree import tree_map_only

from simcuda import card

_HALVES = (torch.float16, torch.bfloat16)
HALF_FLOPS, FULL_FLOPS, BANDWIDTH = 25e12, 12.7e12, 360e9
_PCIE, _SHORTEST_S = 12e9, 2e-6
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}  # The place of the left factor.
_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
_HEAVY = {*_PRODUCTS, "convolution", "convolution_backward"}
_BATCH_NORMS = {"native_batch_norm", "native_batch_norm_backward"}
_ON_FEATURE_MAPS = {*_BATCH_NORMS, "relu_", "threshold_backward"}
_NO_KERNEL = {"_unsafe_view", "_local_scalar_dense", "resize_", "set_"}
_GATHERS = {"index", "index_select", "embedding", "gather", "nll_loss_forward"}


def compute(op, name, args, kwargs):
    if card.no_math and name in _ON_FEATURE_MAPS and args[0].dim() == 4 and not kwargs:
        return _zero_maps(name, args)
    if name not in _HEAVY or "out" in kwargs:
        return op(*args, **kwargs)
    if card.no_math:
        return _zeros(op, name, args, kwargs)
    dtypes = {each.dtype for each in args if isinstance(each, torch.Tensor)}
    if len(dtypes) > 1 or (dtype := dtypes.pop()) not in _HALVES:
        return op(*args, **kwargs)
    # Summed in fp32, as tensor cores do. It is also many times faster on most CPUs.
    result = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
    return tree_map_only(torch.Tensor, lambda each: each.to(dtype), result)


def _zero_maps(name, args):
    """What follows a convolution that gave zeros. Computing it would be most of a count's time."""
    if name == "relu_":
        return args[0]
    maps = torch.zeros_like(args[0])
    return (maps, *map(torch.zeros, [maps.shape[1]] * 2)) if name in _BATCH_NORMS else maps


def _zeros(op, name, args, kwargs):
    if name in _PRODUCTS:
        left, right = args[_PRODUCTS[name] :][:2]
        return left.new_zeros(*left.shape[:-1], right.shape[-1])
    if name == "convolution":  # One sample gives the shape.
        one = op(args[0][:1].float(), args[1].float(), None, *args[3:])
        layout = torch.contiguous_format if one.is_contiguous() else torch.channels_last
        shape = len(args[0]), *one.shape[1:]
        return torch.empty(shape, dtype=args[0].dtype, memory_format=layout).zero_()
    likes = args[1], args[2], args[2][:, 0, 0, 0]
    pairs = zip(likes, args[-1], strict=True)
    return tuple(torch.zeros_like(like) if wanted else None for like, wanted in pairs)


def of_copy(way, tensor):
    return {
        "launches": 1,
        f"{way}_bytes": tensor.nbytes,
        "gpu_s": _SHORTEST_S + tensor.nbytes / _PCIE,
    }


def of_kernel(name, args, inputs, outputs, written):
    if name in _NO_KERNEL or "empty" in name:
        return {}
    launches, flops, read = 1, 0, inputs
    if name in _PRODUCTS:
        flops = 2 * (outputs or written)[0].numel() * args[_PRODUCTS[name]].shape[-1]
        launches += name == "baddbmm"  # The bias is copied in first.
    elif name == "convolution":
        flops = 2 * outputs[0].numel() * math.prod(args[1].shape[1:])
        if args[2] is not None:  # cuDNN's is followed by an add of the bias.
            launches, read = 2, inputs + 2 * outputs
    elif name == "convolution_backward":
        launches = sum(args[-1])
        flops = 2 * args[0].numel() * math.prod(args[2].shape[1:]) * sum(args[-1][:2])
    elif name == _ATTENTION:
        flops = 4 * args[0].numel() * args[1].shape[-2]
    elif name == f"{_ATTENTION}_backward":
        launches, flops = 3, 10 * args[1].numel() * args[2].shape[-2]
    elif name.startswith(("_foreach", "_fused", "_amp_foreach")):
        launches = 1 + len(args[0]) // 36 + sum(t.numel() for t in args[0]) // (320 * 65536)
    elif name in _GATHERS:
        read = outputs
    elif name in ("copy_", "zero_", "fill_") or name.endswith("_like") or name.startswith("new_"):
        read = inputs[1:]
    moved = sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in (*read, *outputs, *written))
    speed = HALF_FLOPS if inputs and inputs[0].dtype in _HALVES else FULL_FLOPS
    took = max(flops / speed, moved / BANDWIDTH, launches * _SHORTEST_S)
    spent = {"launches": launches, "flops": flops, "memory_bytes": moved, "gpu_s": took}
    return spent | {f"launches in {name}": launches, f"gpu_s in {name}": took}

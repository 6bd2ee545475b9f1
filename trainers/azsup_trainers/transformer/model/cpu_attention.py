"""Attention over sentences that lie end to end, without padding.

A sentence's matrices are so small that calling BLAS on them costs more than the arithmetic. Here
one head of one token is one LLVM vector, since numba's loops over so few floats are mostly set-up.

Arrays are [rows, n, heads, head width]. The queries are the first part of `q`, and the keys and
values the last two of `kv`; in self-attention that is one array.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from azsup_trainers.common.kernels import kernel

Floats = NDArray[np.float32]


class Layout(NamedTuple):
    q_starts: NDArray[np.int64]
    """Each sentence's first row, and then the number of rows."""
    kv_starts: NDArray[np.int64]
    causal: bool
    width: tuple[int, ...]
    """As long as a head is wide: a tuple's length is known when the kernel is compiled."""


def _vector(context: Any, builder: Any, kind: Any, place: Any, width: int) -> tuple[Any, Any]:
    """The address and the value of the head at `place`, a tuple (array, row, part, head)."""
    array, *index = cgutils.unpack_tuple(builder, place)
    view = context.make_array(kind[0])(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind[0], view, [*index, index[0].type(0)])
    vector = ir.VectorType(ir.FloatType(), width)
    address = builder.bitcast(first, vector.as_pointer())
    return address, builder.load(address, align=4, typ=vector)


def _type_dot(typing: Any, a: Any, b: Any, width: Any) -> Any:
    """a · b"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, x = _vector(context, builder, a, values[0], len(width))
        _, y = _vector(context, builder, b, values[1], len(width))
        single = ir.FloatType()
        name = f"llvm.vector.reduce.fadd.v{len(width)}f32"
        kind = ir.FunctionType(single, [single, x.type])
        total = cgutils.get_or_insert_function(builder.module, kind, name)
        product = builder.fmul(x, y, flags=["contract"])
        return builder.call(total, [single(-0.0), product], fastmath=["reassoc", "contract"])

    return types.float32(a, b, width), emit


def _type_add(typing: Any, a: Any, factor: Any, b: Any, width: Any) -> Any:
    """a += factor × b"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, x = _vector(context, builder, a, values[0], len(width))
        _, y = _vector(context, builder, b, values[2], len(width))
        first = builder.insert_element(x.type(None), values[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), len(width))(None)
        )
        product = builder.fmul(spread, y, flags=["contract"])
        builder.store(builder.fadd(x, product, flags=["contract"]), address, align=4)
        return context.get_dummy_value()

    return types.none(a, types.float32, b, width), emit


_dot, _add = intrinsic(_type_dot), intrinsic(_type_add)


@kernel
def attend(q: Floats, kv: Floats, layout: Layout, out: Floats, shares: Floats) -> None:
    """Add the result to `out`, and keep each key's share in `shares` [rows, heads, keys]."""
    q_starts, kv_starts, causal, width = layout
    key, value = kv.shape[1] - 2, kv.shape[1] - 1
    scale = np.float32(1 / math.sqrt(len(width)))
    for sentence in range(len(q_starts) - 1):
        first = kv_starts[sentence]
        for i in range(q_starts[sentence], q_starts[sentence + 1]):
            keys = (i + 1 if causal else kv_starts[sentence + 1]) - first
            for head in range(q.shape[2]):
                most, total = np.float32(-np.inf), np.float32(0)
                for j in range(keys):
                    score = scale * _dot((q, i, 0, head), (kv, first + j, key, head), width)
                    shares[i, head, j], most = score, max(most, score)
                for j in range(keys):
                    shares[i, head, j] = math.exp(shares[i, head, j] - most)
                    total += shares[i, head, j]
                for j in range(keys):
                    shares[i, head, j] /= total
                    _add((out, i, 0, head), shares[i, head, j], (kv, first + j, value, head), width)


@kernel
def attend_backward(
    q: Floats, kv: Floats, layout: Layout, out: Floats, shares: Floats, grads: tuple[Floats, ...]
) -> None:
    """`grads` are those of `out`, `q` and `kv`. The first is read, and the others are added to."""
    q_starts, kv_starts, causal, width = layout
    d_out, d_q, d_kv = grads
    key, value = kv.shape[1] - 2, kv.shape[1] - 1
    scale = np.float32(1 / math.sqrt(len(width)))
    for sentence in range(len(q_starts) - 1):
        first = kv_starts[sentence]
        for i in range(q_starts[sentence], q_starts[sentence + 1]):
            end = i + 1 if causal else kv_starts[sentence + 1]
            for head in range(q.shape[2]):
                mean = _dot((d_out, i, 0, head), (out, i, 0, head), width)
                for j in range(first, end):
                    share = shares[i, head, j - first]
                    d_share = _dot((d_out, i, 0, head), (kv, j, value, head), width)
                    d_score = scale * share * (d_share - mean)
                    _add((d_kv, j, value, head), share, (d_out, i, 0, head), width)
                    _add((d_kv, j, key, head), d_score, (q, i, 0, head), width)
                    _add((d_q, i, 0, head), d_score, (kv, j, key, head), width)


def compile_kernels(head_width: int) -> None:
    """Compile both kernels, or load them from the cache."""
    starts, shares = np.zeros(1, np.int64), np.zeros((1, 1, 1), np.float32)
    x = np.zeros((1, 3, 1, head_width), np.float32)
    layout = Layout(starts, starts, False, (0,) * head_width)
    attend(x, x, layout, x, shares)
    attend_backward(x, x, layout, x, shares, (x, x, x))

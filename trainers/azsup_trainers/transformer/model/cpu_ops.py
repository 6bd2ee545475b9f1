"""The model's operations, as the CPU does them fastest."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from azsup_trainers.transformer.model.cpu_attention import Layout, attend, attend_backward
from azsup_trainers.transformer.model.ops import Ops, Rows

_MASK_OFFSETS = 1 << 20


class CpuOps(Ops):
    """Padding gets no rows: here, picking out the real tokens makes nobody wait."""

    def _seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def rows(self, ids: Tensor, lengths: Tensor) -> Rows:
        padded = super().rows(ids, lengths)
        real = padded.mask.flatten()
        return Rows(padded.ids[real], padded.positions[real], lengths, padded.mask)

    def without_padding(self, x: Tensor, real: Tensor) -> Tensor:
        return x

    def dropout(self, x: Tensor) -> Tensor:
        return x * self._mask(x) if self.rate else x

    def residual(self, x: Tensor, branch: Tensor) -> Tensor:
        return torch.addcmul(x, branch, self._mask(x)) if self.rate else x + branch

    def attend_self(self, qkv: Tensor, rows: Rows, causal: bool) -> Tensor:
        return _attention(qkv.float(), None, rows, rows, causal)

    def attend(self, q: Tensor, rows: Rows, kv: Tensor, memory: Rows) -> Tensor:
        return _attention(q.float(), kv.float(), rows, memory, False)

    def _mask(self, x: Tensor) -> Tensor:
        """A random stretch of one long mask. Drawing a new one costs more than a matmul."""
        start = int(self._random.integers(_MASK_OFFSETS))
        length = _MASK_OFFSETS * (2 + x.numel() // _MASK_OFFSETS)
        return _long_mask(self.rate, length)[start : start + x.numel()].view(x.shape)


@functools.lru_cache(maxsize=4)
def _long_mask(rate: float, length: int) -> Tensor:
    kept = np.random.default_rng(0).random(length, np.float32) >= rate
    return torch.from_numpy(kept * np.float32(1 / (1 - rate)))


def _starts(rows: Rows) -> Any:
    return np.concatenate([[0], rows.lengths.numpy().cumsum()])


class _Attention(torch.autograd.Function):
    """Always in fp32: on sentences this short, bf16 is several times slower."""

    @staticmethod
    def forward(
        context: Any, q: Tensor, kv: Tensor | None, rows: Rows, memory: Rows, causal: bool
    ) -> Tensor:
        count, _, heads, width = q.shape
        context.layout = Layout(_starts(rows), _starts(memory), causal, (0,) * width)
        out, shares = (
            q.new_zeros(count, heads * width),
            q.new_empty(count, heads, memory.mask.shape[3]),
        )
        arrays = _arrays(q, q if kv is None else kv, out.view(count, 1, heads, width), shares)
        attend(arrays[0], arrays[1], context.layout, arrays[2], arrays[3])
        context.save_for_backward(q, kv, out, shares)
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        q, kv, out, shares = context.saved_tensors
        shape = len(q), 1, *q.shape[2:]
        d_q, d_kv = q.new_zeros(q.shape), None if kv is None else kv.new_zeros(kv.shape)
        arrays = _arrays(q, q if kv is None else kv, out.view(shape), shares)
        grads = _arrays(d_out.reshape(shape), d_q, d_q if d_kv is None else d_kv)
        attend_backward(arrays[0], arrays[1], context.layout, arrays[2], arrays[3], grads)
        return d_q, d_kv, None, None, None


_attention: Callable[..., Tensor] = _Attention.apply


def _arrays(*tensors: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)

"""The output layer, its loss and their gradients in one pass, some rows at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# An fp32 matmul needs many rows to reach its speed. A bf16 one is soon waiting for memory.
_CPU_CHUNK_ROWS = {torch.float32: 512, torch.bfloat16: 128}
# Every chunk adds to the whole weight's gradient, so on a GPU they are few.
_GPU_CHUNK_LOGITS = 2**25


def chunked_loss(hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy of `hidden @ weight.T`, summed, without ever holding all the logits."""
    kind, dtype = "cuda" if hidden.is_cuda else "cpu", torch.float32
    if torch.is_autocast_enabled(kind):
        dtype = torch.get_autocast_dtype(kind)
    if kind == "cpu" and dtype == torch.float16:  # It is emulated there.
        dtype = torch.float32
    with torch.autocast(kind, enabled=False):
        hidden = hidden.float()
        return _loss(hidden, weight, labels, smoothing, dtype, torch.is_grad_enabled())


class _Loss(torch.autograd.Function):
    """A token's loss is logsumexp(logits) - hidden · aim, where `aim` is the smoothed label's
    mean row of `weight`. So only the softmax is as wide as the vocabulary."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        weight: Tensor,
        labels: Tensor,
        smoothing: float,
        dtype: torch.dtype,
        learning: bool,
    ) -> Tensor:
        aim = torch.lerp(weight.index_select(0, labels), weight.mean(0), smoothing)
        loss, d_hidden = -(hidden * aim).sum(), -aim
        if learning:
            d_weight = (hidden.sum(0) * (-smoothing / len(weight))).repeat(len(weight), 1)
            d_weight.index_add_(0, labels, hidden, alpha=smoothing - 1)
            context.save_for_backward(d_hidden, d_weight)
        on_gpu = hidden.is_cuda
        size = max(1, _GPU_CHUNK_LOGITS // len(weight)) if on_gpu else _CPU_CHUNK_ROWS[dtype]
        weight, chunks = weight.to(dtype), -(-len(hidden) // size)
        parts = (
            each.tensor_split(chunks) for each in (hidden.to(dtype), d_hidden, labels[:, None])
        )
        for rows, d_rows, wanted in zip(*parts, strict=True):
            logits = rows @ weight.T
            shares, share, logit = _gpu_softmax(logits) if on_gpu else _cpu_softmax(logits, wanted)
            # logsumexp from any one logit and its share, which saves a pass.
            loss += (logit - share.log()).sum()
            if learning and dtype == torch.float32:
                d_rows.addmm_(shares, weight)
                d_weight.addmm_(shares.T, rows)
            elif learning:
                shares = shares.to(dtype)
                d_rows += shares @ weight
                d_weight += shares.T @ rows
        return loss

    @staticmethod
    def backward(context: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        d_hidden, d_weight = context.saved_tensors
        return d_hidden.mul_(d_loss), d_weight.mul_(d_loss), None, None, None, None


_loss: Callable[..., Tensor] = _Loss.apply


def _cpu_softmax(logits: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The shares, and for each row one share and its logit, in fp32."""
    logits = logits.float()
    logit = logits.gather(1, wanted)
    shares = torch.softmax(logits, 1, out=logits)
    return shares, shares.gather(1, wanted).clamp_min(torch.finfo().tiny), logit


def _gpu_softmax(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same without an fp32 copy: the kernel sums in fp32 anyway.

    Shares need no loss scaling in fp16, and the largest of a row cannot underflow.
    """
    shares = torch.softmax(logits, 1)
    share, place = shares.max(1, keepdim=True)
    return shares, share.float(), logits.gather(1, place).float()

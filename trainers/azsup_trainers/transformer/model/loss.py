"""The output layer, its loss and their gradients in one pass, some rows at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# An fp32 matmul needs many rows to reach its speed. A bf16 one is soon waiting for memory.
_CHUNK_ROWS = {torch.float32: 512, torch.bfloat16: 128}


def chunked_loss(hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """As `Ops.loss`, without ever holding all the logits."""
    # Not fp16, which would need the scaler's factor before the backward pass brings it.
    bf16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    dtype = torch.bfloat16 if bf16 else torch.float32
    with torch.autocast("cpu", enabled=False):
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
        aim = torch.lerp(weight[labels], weight.mean(0), smoothing)
        loss, d_hidden = -(hidden * aim).sum(), -aim
        if learning:
            d_weight = (hidden.sum(0) * (-smoothing / len(weight))).repeat(len(weight), 1)
            d_weight.index_add_(0, labels, hidden, alpha=smoothing - 1)
            context.save_for_backward(d_hidden, d_weight)
        weight, chunks = weight.to(dtype), -(-len(hidden) // _CHUNK_ROWS[dtype])
        parts = (
            each.tensor_split(chunks) for each in (hidden.to(dtype), d_hidden, labels[:, None])
        )
        for rows, d_rows, wanted in zip(*parts, strict=True):
            logits = (rows @ weight.T).float()
            logit = logits.gather(1, wanted)
            shares = torch.softmax(logits, 1, out=logits)
            # logsumexp from any one logit and its share, which saves a pass.
            share = shares.gather(1, wanted).clamp_min(torch.finfo().tiny)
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

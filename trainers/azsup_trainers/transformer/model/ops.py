"""The operations that the model leaves to its device. These run anywhere and never sync."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from azsup_trainers.transformer.model.loss import chunked_loss


@dataclass(frozen=True)
class Rows:
    """One side of a batch as the model sees it: a row for each token, sentence after sentence."""

    ids: Tensor  # [rows]
    positions: Tensor  # [rows]
    lengths: Tensor  # [sentences]
    mask: Tensor  # [sentences, 1, 1, longest]: False at padding


class Ops:
    """Padding keeps its rows. One instance serves one forward pass."""

    def __init__(self, dropout: float = 0.0, seed: int | None = None) -> None:
        self.rate = dropout
        if seed is not None:
            self._seed(seed)

    def _seed(self, seed: int) -> None:
        # Not torch.manual_seed, which goes through every backend and every card.
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)

    def rows(self, ids: Tensor, lengths: Tensor) -> Rows:
        positions = torch.arange(ids.shape[1], device=ids.device)
        mask = (positions < lengths[:, None])[:, None, None]
        return Rows(ids.flatten(), positions.repeat(len(ids)), lengths, mask)

    def without_padding(self, x: Tensor, real: Tensor) -> Tensor:
        return x.index_select(0, real)

    def dropout(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.rate) if self.rate else x

    def residual(self, x: Tensor, branch: Tensor) -> Tensor:
        return x + self.dropout(branch)

    def attend_self(self, qkv: Tensor, rows: Rows, causal: bool) -> Tensor:
        """[rows, 3, heads, head width] to [rows, width]."""
        q, k, v = by_sentence(qkv, len(rows.lengths))
        # Padding comes last, so a causal mask hides it already.
        mask = None if causal else rows.mask
        return by_row(F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal))

    def attend(self, q: Tensor, rows: Rows, kv: Tensor, memory: Rows) -> Tensor:
        """[rows, 1, heads, head width] over [memory rows, 2, heads, head width]."""
        (q,), (k, v) = by_sentence(q, len(rows.lengths)), by_sentence(kv, len(rows.lengths))
        return by_row(F.scaled_dot_product_attention(q, k, v, memory.mask))

    def loss(self, hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Cross-entropy of `hidden @ weight.T`, summed over the tokens."""
        return chunked_loss(hidden, weight, labels, smoothing)


def by_sentence(x: Tensor, sentences: int) -> list[Tensor]:
    """[rows, n, heads, head width] to n of [sentences, heads, length, head width]."""
    return [part.transpose(1, 2) for part in x.unflatten(0, (sentences, -1)).unbind(2)]


def by_row(x: Tensor) -> Tensor:
    """[sentences, heads, length, head width] to [rows, width]."""
    return x.transpose(1, 2).reshape(-1, x.shape[1] * x.shape[3])

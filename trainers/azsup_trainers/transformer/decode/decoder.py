"""The decoder, run one token at a time over a cache of keys and values."""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F

from azsup_trainers.transformer.model.ops import Ops, by_row, by_sentence
from azsup_trainers.transformer.model.transformer import Transformer


class CachedDecoder:
    """Its rows are hypotheses: the same number for each sentence, sentence after sentence."""

    def __init__(self, model: Transformer, source: Tensor, lengths: Tensor) -> None:
        self._model, self._ops = model, Ops()
        rows = self._ops.rows(source, lengths)
        self._mask = rows.mask
        # A layer's keys and values: [2, sentences or rows, heads, length, head width].
        self._source = [
            torch.stack(by_sentence(kv, len(source))) for kv in model.encode(rows, self._ops)
        ]
        self._written: dict[int, Tensor] = {}
        self._position = 0
        self._unwritable = model.writable.log()

    def next_scores(self, ids: Tensor) -> Tensor:
        """Given each row's last piece, the log-probabilities of its next: [rows, pieces]."""
        layers = range(len(self._source))
        hidden = self._model.decode(
            ids,
            torch.full_like(ids, self._position),
            self._ops,
            [functools.partial(self._attend_written, layer) for layer in layers],
            [functools.partial(self._attend_source, layer) for layer in layers],
        )
        self._position += 1
        logits = F.linear(hidden, self._model.target_embedding).float()
        return logits.add_(self._unwritable).log_softmax(1)

    def keep(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        """Go on from these rows. `sentences` are theirs, if some are done."""
        self._written = {layer: kv.index_select(1, rows) for layer, kv in self._written.items()}
        if sentences is not None:
            self._source = [kv.index_select(1, sentences) for kv in self._source]
            self._mask = self._mask[sentences]

    def _attend_written(self, layer: int, qkv: Tensor) -> Tensor:
        q, k, v = by_sentence(qkv, len(qkv))
        kv = torch.stack([k, v])
        if layer in self._written:
            kv = torch.cat([self._written[layer], kv], dim=3)
        self._written[layer] = kv
        return by_row(F.scaled_dot_product_attention(q, kv[0], kv[1]))

    def _attend_source(self, layer: int, q: Tensor) -> Tensor:
        # A sentence's hypotheses are its queries, so the source is not copied for each.
        (q,), kv = by_sentence(q, len(self._mask)), self._source[layer]
        return by_row(F.scaled_dot_product_attention(q, kv[0], kv[1], self._mask))

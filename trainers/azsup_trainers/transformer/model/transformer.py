"""A pre-norm encoder-decoder transformer. Activations are [rows, width], a row for each token."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from azsup_trainers.transformer.data.batch import Batch
from azsup_trainers.transformer.data.vocabulary import Vocabularies
from azsup_trainers.transformer.model.ops import Ops, Rows

_LONGEST_WAVE = 10_000.0
_EMBEDDING_RMS = 0.4  # Small, or a rare piece would stay mostly the noise that it began as.

Attend = Callable[[Tensor], Tensor]
"""From projections [rows, n, heads, head width] to what they attend to, [rows, width]."""


@dataclass(frozen=True)
class Shape:
    source_pieces: int
    target_pieces: int
    shared_vocabulary: bool
    encoder_layers: int
    decoder_layers: int
    d_model: int
    heads: int
    d_ff: int

    @classmethod
    def of(cls, settings: Mapping[str, Any], vocabularies: Vocabularies) -> "Shape":
        keys = ("encoder_layers", "decoder_layers", "d_model", "heads", "d_ff")
        source, target = vocabularies
        return cls(source.size, target.size, vocabularies.shared, *(settings[key] for key in keys))


class Branch(nn.Module):
    """A residual branch's weights: a norm, a projection in and a projection out."""

    def __init__(self, width: int, expanded: int, inner: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.into = nn.Linear(width, expanded, bias=False)
        self.out = nn.Linear(inner, width, bias=False)
        # Every layer starts as the identity, which lets the warm-up be short.
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor, middle: Callable[[Tensor], Tensor]) -> Tensor:
        return cast(Tensor, self.out(middle(self.into(self.norm(x)))))


class Layer(nn.Module):
    def __init__(self, shape: Shape, decodes: bool) -> None:
        super().__init__()
        width = shape.d_model
        self._heads = (-1, shape.heads, width // shape.heads)
        self.attention = Branch(width, 3 * width, width)
        if decodes:
            self.cross_attention = Branch(width, width, width)
            self.memory = nn.Linear(width, 2 * width, bias=False)
        # A gate makes three matrices of two, so two thirds of the units have as many weights.
        units = 8 * math.ceil(shape.d_ff / 12)
        self.feed_forward = Branch(width, 2 * units, units)

    def keys_and_values(self, memory: Tensor) -> Tensor:
        return self._split(self.memory(memory))

    def forward(
        self, x: Tensor, turns: Tensor, ops: Ops, attend_self: Attend, attend: Attend | None = None
    ) -> Tensor:
        x = ops.residual(
            x, self.attention(x, lambda qkv: attend_self(_rotate(self._split(qkv), turns)))
        )
        if attend is not None:
            x = ops.residual(x, self.cross_attention(x, lambda q: attend(self._split(q))))
        return ops.residual(x, self.feed_forward(x, _swiglu))

    def _split(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, self._heads)


class Transformer(nn.Module):
    """The target embedding is also the output projection, and the source's if they share pieces."""

    writable: Tensor
    """1 for each piece that the model can write. Set with `write_only`."""
    _pieces: Tensor
    _places: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("writable", torch.ones(shape.target_pieces))
        for name in ("_pieces", "_places"):
            self.register_buffer(name, torch.arange(shape.target_pieces), persistent=False)
        after_loading: Callable[..., object] = self.register_load_state_dict_post_hook
        after_loading(lambda model, _: model.write_only(model.writable))
        self.target_embedding = _embedding(shape.target_pieces, shape.d_model)
        self.source_embedding = (
            None if shape.shared_vocabulary else _embedding(shape.source_pieces, shape.d_model)
        )
        self.encoder = nn.ModuleList(Layer(shape, False) for _ in range(shape.encoder_layers))
        self.decoder = nn.ModuleList(Layer(shape, True) for _ in range(shape.decoder_layers))
        self.encoder_norm = nn.LayerNorm(shape.d_model)
        self.decoder_norm = nn.LayerNorm(shape.d_model)
        # Identity layers between tied embeddings would start by predicting their own input.
        nn.init.constant_(self.decoder_norm.weight[::2], -1)

    def write_only(self, writable: Tensor) -> None:
        """Leave the other pieces out of the output layer, which is a third of a small model's work.

        Of a shared vocabulary, a large part never occurs in the target language.
        """
        self.writable = (writable > 0).to(self.writable)
        self._pieces = self.writable.nonzero().flatten()
        self._places = self.writable.long().cumsum(0) - 1

    def forward(self, batch: Batch, ops: Ops, smoothing: float = 0.0) -> Tensor:
        """The loss, summed over the batch's target tokens."""
        source = ops.rows(batch.source, batch.source_lengths)
        target = ops.rows(batch.target, batch.target_lengths)
        crossings = [
            lambda q, kv=kv: ops.attend(q, target, kv, source) for kv in self.encode(source, ops)
        ]
        selves = [lambda qkv: ops.attend_self(qkv, target, True)] * len(crossings)
        hidden = self.decode(target.ids, target.positions, ops, selves, crossings)
        hidden = ops.without_padding(hidden, batch.real)
        weight = self.target_embedding.index_select(0, self._pieces)
        return ops.loss(hidden, weight, self._places.index_select(0, batch.labels), smoothing)

    def encode(self, source: Rows, ops: Ops) -> list[Tensor]:
        """For each decoder layer, the source's keys and values: [rows, 2, heads, head width]."""
        table = self.target_embedding if self.source_embedding is None else self.source_embedding
        x, turns = self._embed(table, source.ids, source.positions, ops)
        for layer in self.encoder:
            x = layer(x, turns, ops, lambda qkv: ops.attend_self(qkv, source, False))
        memory = self.encoder_norm(x)
        return [cast(Layer, layer).keys_and_values(memory) for layer in self.decoder]

    def decode(
        self,
        ids: Tensor,
        positions: Tensor,
        ops: Ops,
        selves: Sequence[Attend],
        crossings: Sequence[Attend],
    ) -> Tensor:
        """The caller says how each layer attends: over whole sentences, or over a cache."""
        x, turns = self._embed(self.target_embedding, ids, positions, ops)
        for layer, attend_self, attend in zip(self.decoder, selves, crossings, strict=True):
            x = layer(x, turns, ops, attend_self, attend)
        return cast(Tensor, self.decoder_norm(x))

    def _embed(
        self, table: Tensor, ids: Tensor, positions: Tensor, ops: Ops
    ) -> tuple[Tensor, Tensor]:
        """The first activations, and the turns that `_rotate` gives each row."""
        width, head_width = self.shape.d_model, self.shape.d_model // self.shape.heads
        x = nn.functional.embedding(ids, table) * math.sqrt(width)
        exponents = torch.arange(0, head_width, 2, device=positions.device) / -head_width
        angles = positions[:, None] * _LONGEST_WAVE**exponents
        angles = torch.stack([angles, angles, torch.zeros_like(angles)], dim=1)  # Values stay.
        return ops.dropout(x), torch.complex(angles.cos(), angles.sin())[:, :, None]


def _swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, dim=1)
    return nn.functional.silu(gate) * value


def _embedding(pieces: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(pieces, width) * (_EMBEDDING_RMS / math.sqrt(width)))


def _rotate(qkv: Tensor, turns: Tensor) -> Tensor:
    """Rotary positions: self-attention then sees how far apart two tokens are."""
    pairs = torch.view_as_complex(qkv.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(qkv.dtype)

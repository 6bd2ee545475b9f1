"""What the model is given."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from azsup_trainers.transformer.data.collate import Collated
from azsup_trainers.transformer.data.corpus import Ints
from azsup_trainers.transformer.data.plan import Extent


class Batch(NamedTuple):
    source: Tensor  # [sentences, source length]
    source_lengths: Tensor  # [sentences]
    target: Tensor  # [sentences, target length]: the decoder's input
    target_lengths: Tensor  # [sentences]
    real: Tensor  # [tokens]: the places in the flattened target that are not padding
    labels: Tensor  # [tokens]

    def cut(self, parts: int, lengths: Ints) -> Iterator["Batch"]:
        """Into micro-batches. `lengths` is the host's copy of `target_lengths`."""
        starts = np.concatenate([[0], lengths.cumsum()])
        edges = np.unique(np.arange(parts + 1) * len(lengths) // parts).tolist()
        for first, end in itertools.pairwise(edges):
            rows, tokens = slice(first, end), slice(int(starts[first]), int(starts[end]))
            yield Batch(
                self.source[rows],
                self.source_lengths[rows],
                self.target[rows],
                self.target_lengths[rows],
                self.real[tokens] - first * self.target.shape[1],
                self.labels[tokens],
            )


@dataclass(frozen=True)
class Step:
    """This rank's data for one update."""

    batches: list[Batch]
    target_lengths: list[Ints]
    extent: Extent

    @classmethod
    def of(cls, collated: Collated, data: Tensor) -> "Step":
        """Views into `data`, which is `collated.data` on the device."""
        sizes = [math.prod(shape) for shapes in collated.shapes for shape in shapes]
        parts = iter(data.split(sizes) if sizes else ())
        batches = [Batch(*(next(parts).view(s) for s in shapes)) for shapes in collated.shapes]
        return cls(batches, collated.target_lengths, collated.extent)

    def micro_batches(self, size: int, in_tokens: bool, threads: int) -> list[Batch]:
        """Of about `size` at most, and enough of them to keep all threads busy."""
        unit = threads // math.gcd(threads, len(self.batches))
        found: list[Batch] = []
        for batch, lengths in zip(self.batches, self.target_lengths, strict=True):
            whole = max(batch.source.numel(), batch.target.numel()) if in_tokens else len(lengths)
            parts = math.ceil(whole / size / unit) * unit
            found += batch.cut(parts, lengths) if parts > 1 else [batch]
        return found

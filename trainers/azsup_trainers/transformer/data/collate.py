"""From a step's plan to its arrays. Without torch, so that a worker is small and starts at once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from azsup_trainers.common.workers import Beat
from azsup_trainers.transformer.data.corpus import Corpus, Ints
from azsup_trainers.transformer.data.plan import Extent, StepPlan

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Collated:
    """All of a step's arrays in one, so that it is pinned and copied once."""

    data: Ints
    shapes: list[Shapes]
    target_lengths: list[Ints]
    extent: Extent


def collate(corpus: Corpus, plan: StepPlan) -> Collated:
    groups = [_arrays(corpus, pairs) for pairs in plan.batches]
    lengths = [corpus.lengths(pairs, 1) for pairs in plan.batches]
    corpus.release()
    arrays = [array.ravel() for group in groups for array in group]
    data = np.concatenate(arrays) if arrays else np.zeros(0, np.int64)
    shapes = [[array.shape for array in group] for group in groups]
    return Collated(data, shapes, lengths, plan.extent)


def _arrays(corpus: Corpus, pairs: Ints) -> list[Ints]:
    """In the order of `Batch`'s fields."""
    source, source_lengths = corpus.padded(pairs, 0)
    labels, target_lengths = corpus.padded(pairs, 1)
    target = np.roll(labels, 1, axis=1)
    target[:, 0] = labels[np.arange(len(pairs)), target_lengths - 1]  # The end piece starts it.
    # Found here, because a boolean mask on the GPU would make the host wait.
    real = np.flatnonzero(np.arange(labels.shape[1]) < target_lengths[:, None])
    return [source, source_lengths, target, target_lengths, real, labels.ravel()[real]]


class Collator:
    """A loader worker's task."""

    def __init__(self, folder: Path) -> None:
        self._corpus = Corpus(folder)

    def __call__(self, plan: StepPlan, beat: Beat) -> Collated:
        return collate(self._corpus, plan)

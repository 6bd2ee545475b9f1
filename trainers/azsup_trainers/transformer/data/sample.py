"""One pass over the training pairs, in bounded memory: a sample, and the pairs to hold out."""

import hashlib
import heapq
import random
from collections.abc import Iterable
from dataclasses import dataclass

from azsup_trainers.transformer.data.pairs import Pair

_MOST_HELD_OUT = 1000
_ONE_HELD_OUT_IN = 20
_SAMPLED_CHARS = 1000  # SentencePiece ignores longer sentences.


@dataclass(frozen=True)
class Sample:
    count: int
    pairs: list[Pair]
    held_out: list[Pair]


def sample_pairs(pairs: Iterable[Pair], sample_size: int, hold_out: bool) -> Sample:
    """Held out are the pairs whose sources hash highest, so the file's order does not matter."""
    rng, count = random.Random(0), 0
    sample: list[Pair] = []
    highest: list[tuple[bytes, Pair]] = []
    sources: set[str] = set()
    for count, pair in enumerate(pairs, 1):
        slot = count - 1 if count <= sample_size else rng.randrange(count)
        if slot < sample_size:
            cut = Pair(pair.place, pair.source[:_SAMPLED_CHARS], pair.target[:_SAMPLED_CHARS])
            sample[slot : slot + 1] = [cut]
        if hold_out and pair.source not in sources:
            sources.add(pair.source)
            heapq.heappush(highest, (hashlib.sha256(pair.source.encode()).digest(), pair))
            if len(highest) > _MOST_HELD_OUT:
                sources.remove(heapq.heappop(highest)[1].source)
    # By distinct sources, since each takes all its repeats out of training with it.
    distinct = count if len(highest) == _MOST_HELD_OUT else len(highest)
    held_out = [pair for _, pair in heapq.nlargest(-(-distinct // _ONE_HELD_OUT_IN), highest)]
    return Sample(count, sample, held_out)

"""Filling a folder of the cache: vocabularies, the two corpora, and what to tell the user."""

import functools
import hashlib
import heapq
import itertools
import json
import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import azsup
from azsup.trainer import Job, UserError
from azsup_trainers.common.workers import WorkerPool
from azsup_trainers.transformer.data.corpus import EncodedPair, write_corpus
from azsup_trainers.transformer.data.generated import GeneratedPairs
from azsup_trainers.transformer.data.pairs import Pair, PairFiles, Skips
from azsup_trainers.transformer.data.vocabulary import Vocabularies, Vocabulary, train_in_worker
from azsup_trainers.transformer.settings import TransformerSettings

Pairs = PairFiles | GeneratedPairs

REPORT = "report.json"
DEADLINE_S = 300.0
_VOCABULARY_DEADLINE_S = 3 * 3600.0  # SentencePiece gives no sign of progress.
_CHUNK_PAIRS = 1000
_MOST_VALID_PAIRS = 10_000
_SAMPLED_PAIRS_A_PIECE = 12
_SAMPLED_PAIRS = 50_000, 1_000_000
_MOST_HELD_OUT = 1000
_ONE_HELD_OUT_IN = 20
_SAMPLED_CHARS = 1000  # SentencePiece ignores longer sentences.


def encode_data(
    folder: Path,
    job: Job[TransformerSettings],
    train: Pairs,
    valid: Pairs | None,
    fixed: Vocabularies | None,
) -> None:
    """The notes name the files as {train} and {valid}, since the cache outlives their paths."""
    settings, train_skips, valid_skips = job.settings, Skips(), Skips()
    with azsup.phase("prepare: read", unit="pairs", deadline_s=DEADLINE_S) as phase:
        least, most = _SAMPLED_PAIRS
        size = min(max(least, _SAMPLED_PAIRS_A_PIECE * settings.vocabulary_size), most)
        found = sample_pairs(
            _ticking(train.read(Skips()), job, phase), 0 if fixed else size, not valid
        )
        valid_pairs, valid_count = found.held_out, len(found.held_out)
        if valid:
            read = _ticking(valid.read(valid_skips), job, phase)
            valid_pairs = list(itertools.islice(read, _MOST_VALID_PAIRS))
            valid_count = len(valid_pairs) + sum(1 for _ in read)
    held_out = {pair.source for pair in found.held_out}
    sample = [pair for pair in found.pairs if pair.source not in held_out]
    if not fixed and not sample:
        raise _too_few(train)
    vocabularies = fixed or _train_vocabularies(sample, job)

    total, written = found.count + len(valid_pairs), {vocabularies.target.end}
    with azsup.phase("prepare: encode", total=total, unit="pairs", deadline_s=DEADLINE_S) as phase:

        def write(name: str, pairs: Iterable[Pair], skips: Skips, origin: Pairs) -> int:
            (folder / name).mkdir()
            chunks = _encoded(pairs, vocabularies, settings.max_length, skips, written)
            count = write_corpus(folder / name, chunks)
            if count == 0 and not skips.counts:
                raise _too_few(origin)
            if count == 0:
                raise UserError(f"no {name} pairs are left of {origin}: {skips}. Raise max_length")
            return count

        pairs = _ticking(train.read(train_skips), job, phase)
        trained = write("train", (p for p in pairs if p.source not in held_out), train_skips, train)
        validated = write("valid", _ticking(valid_pairs, job, phase), valid_skips, valid or train)

    origin = "from {valid}" if valid else "held out, since valid_source is not set"
    if valid_count > len(valid_pairs):
        origin += f" (the first of {valid_count:,})"
    notes = [
        f"{trained:,} training pairs from {{train}}; {train_skips}",
        f"{validated:,} validation pairs {origin}; {valid_skips}",
        f"vocabulary: {vocabularies}; {len(written):,} occur in the targets",
    ]
    for name, content in vocabularies.files().items():
        (folder / name).write_bytes(content)
    text = [(pair.source, pair.target) for pair in valid_pairs]
    report = {"notes": notes, "valid_text": text, "written": sorted(written)}
    (folder / REPORT).write_text(json.dumps(report))


def _too_few(pairs: Pairs) -> UserError:
    return UserError(f"{pairs}: too few pairs to hold any out. Give more, or set valid_source")


def _ticking(
    pairs: Iterable[Pair], job: Job[TransformerSettings], phase: azsup.Phase
) -> Iterator[Pair]:
    for count, pair in enumerate(pairs):
        yield pair
        phase.advance()
        if count % 256 == 0:
            job.safe_point()


def _train_vocabularies(sample: list[Pair], job: Job[TransformerSettings]) -> Vocabularies:
    """In workers, so that this process can take requests meanwhile."""
    sides = [[pair.source for pair in sample], [pair.target for pair in sample]]
    if job.settings.shared_vocabulary:
        sides = [sides[0] + sides[1]]
    setup = functools.partial(train_in_worker, job.settings.vocabulary_size)
    with (
        azsup.phase("prepare: vocabulary", deadline_s=_VOCABULARY_DEADLINE_S),
        WorkerPool("vocabulary", len(sides), setup, stuck_after_s=math.inf, note=job.note) as pool,
    ):
        models = pool.map(sides, lambda done: job.safe_point())
    return Vocabularies(Vocabulary(models[0]), Vocabulary(models[-1]))


def _encoded(
    pairs: Iterable[Pair],
    vocabularies: Vocabularies,
    max_length: int,
    skips: Skips,
    written: set[int],
) -> Iterator[list[EncodedPair]]:
    """Adds the targets' pieces to `written`."""
    source, target = vocabularies
    pairs = iter(pairs)
    while chunk := list(itertools.islice(pairs, _CHUNK_PAIRS)):
        sources = source.encode([pair.source for pair in chunk])
        targets = target.encode([pair.target for pair in chunk])
        kept: list[EncodedPair] = []
        for pair, source_ids, target_ids in zip(chunk, sources, targets, strict=True):
            if max(len(source_ids), len(target_ids)) > max_length:
                skips.add(f"over max_length={max_length}", pair.place)
            else:
                kept.append(([*source_ids, source.end], [*target_ids, target.end]))
                written.update(target_ids)
        yield kept


@dataclass(frozen=True)
class Sample:
    count: int
    pairs: list[Pair]
    held_out: list[Pair]


def sample_pairs(pairs: Iterable[Pair], sample_size: int, hold_out: bool) -> Sample:
    """One pass in bounded memory, for the pairs to train vocabularies on and those to hold out.

    Held out are the pairs whose sources hash highest, so the file's order does not matter.
    """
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

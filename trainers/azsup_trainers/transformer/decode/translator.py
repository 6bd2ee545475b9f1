"""From lines of text to their translations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from azsup_trainers.common.checkpoint import Checkpoint
from azsup_trainers.common.device import Compute
from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.transformer.data.plan import cut
from azsup_trainers.transformer.data.text import tidy
from azsup_trainers.transformer.data.vocabulary import FILE_NAMES, Vocabularies, Vocabulary
from azsup_trainers.transformer.decode.decoder import CachedDecoder
from azsup_trainers.transformer.decode.search import Search, beam_search
from azsup_trainers.transformer.model.transformer import Shape, Transformer

_BATCH_TOKENS = {"cpu": 4096, "cuda": 16384}  # Source pieces times the beam.
_SENTENCE_ENDS = tuple(".!?。！？")


def saved_vocabularies(checkpoint: Checkpoint) -> Vocabularies:
    return Vocabularies(*(Vocabulary.read(checkpoint.file(name)) for name in FILE_NAMES))


@dataclass(frozen=True)
class Translator:
    model: Transformer
    vocabularies: Vocabularies
    compute: Compute
    max_length: int

    @classmethod
    def load(cls, checkpoint: Checkpoint, compute: Compute) -> "Translator":
        vocabularies = saved_vocabularies(checkpoint)
        model = Transformer(Shape.of(checkpoint.settings, vocabularies))
        model.load_state_dict(checkpoint.weights())
        return cls(
            model.to(compute.device), vocabularies, compute, checkpoint.settings["max_length"]
        )

    def translate(
        self,
        lines: Sequence[str],
        beam: int = 5,
        length_penalty: float = 1.0,
        safe_point: SafePoint = lambda: None,
    ) -> list[str]:
        """A line out for each line in. An empty one stays empty."""
        source, target = self.vocabularies
        search = Search(target.end, target.never_written(), beam, length_penalty)
        encoded = source.encode([tidy(line) for line in lines])
        parts = [(line, part) for line, ids in enumerate(encoded) for part in self._split(ids)]
        lengths = np.array([len(part) + 1 for _, part in parts], np.int64)
        order = np.argsort(-lengths, kind="stable")
        found: dict[int, list[int]] = {}
        for span in cut(lengths[order], _BATCH_TOKENS[self.compute.device.type] // beam):
            batch = [[*parts[index][1], source.end] for index in order[span]]
            found.update(
                zip(order[span].tolist(), self._search(batch, search, safe_point), strict=True)
            )
        written: list[list[int]] = [[] for _ in lines]
        for index, (line, _) in enumerate(parts):
            written[line] += found[index]
        return [target.decode(ids) for ids in written]

    def _split(self, ids: list[int]) -> Iterator[list[int]]:
        """Parts no longer than the model was trained on, cut where a sentence ends if one does."""
        start, source = 0, self.vocabularies.source
        while start < len(ids):
            end = start + self.max_length
            if end < len(ids):
                stops = (
                    n
                    for n in range(end, start, -1)
                    if source.decode([ids[n - 1]]).endswith(_SENTENCE_ENDS)
                )
                end = next(stops, end)
            yield ids[start:end]
            start = end

    def _search(
        self, batch: list[list[int]], search: Search, safe_point: SafePoint
    ) -> list[list[int]]:
        device = self.compute.device
        source = pad_sequence([torch.tensor(ids) for ids in batch], batch_first=True)
        source = source.to(device, non_blocking=True)
        lengths = torch.tensor([len(ids) for ids in batch]).to(device, non_blocking=True)
        limits = (3 * lengths + 10).clamp_max(2 * self.max_length)
        # On the CPU, matmuls of a row or so a sentence gain nothing from bf16.
        compute = self.compute if self.compute.is_cuda else Compute(device, "fp32")
        with torch.no_grad(), compute.autocast():
            return beam_search(
                CachedDecoder(self.model, source, lengths), limits, search, safe_point
            )

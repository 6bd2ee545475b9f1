"""Beam search over a batch of sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from azsup_trainers.common.safe_points import SafePoint


class Decoder(Protocol):
    def next_scores(self, ids: Tensor) -> Tensor: ...

    def keep(self, rows: Tensor, sentences: Tensor | None = None) -> None: ...


@dataclass(frozen=True)
class Search:
    end: int
    banned: Sequence[int] = ()
    beam: int = 5
    length_penalty: float = 1.0
    """Finished hypotheses are ranked by log-probability over length to this power."""


def beam_search(
    decoder: Decoder, limits: Tensor, search: Search, safe_point: SafePoint = lambda: None
) -> list[list[int]]:
    """Each sentence's best translation, of at most its limit of pieces. A beam of 1 is greedy."""
    device, count, longest = limits.device, len(limits), int(limits.max())
    best = torch.full((count, longest), search.end, device=device)
    best_scores = torch.full((count,), -math.inf, device=device)
    endings = torch.zeros(count, dtype=torch.long, device=device)
    banned = torch.tensor([search.end, *search.banned]).to(device, non_blocking=True)
    # Of the sentences still going:
    going = torch.arange(count, device=device)
    written = torch.full((count, 1, 1), search.end, device=device)  # [sentences, beam, length]
    scores = torch.zeros(count, 1, device=device)  # [sentences, beam]

    for length in range(longest + 1):
        safe_point()
        each = torch.arange(len(going), device=device)
        totals = decoder.next_scores(written[:, :, -1].flatten()).unflatten(0, scores.shape)
        totals += scores[:, :, None]  # [sentences, beam, pieces]
        ending = totals[:, :, search.end].clone()
        _, width, pieces = totals.shape
        totals = totals.index_fill_(2, banned, -math.inf).flatten(1)
        scores, choices = totals.topk(min(search.beam, totals.shape[1]))

        # A hypothesis may end if that would have earned it a place in the beam; never at once.
        at_limit = limits[going] <= length
        rivals = (scores[:, None] > ending[:, :, None]).sum(2)
        rivals += (ending[:, None] > ending[:, :, None]).sum(2)
        ends = ((rivals < search.beam) & (length > 0)) | at_limit[:, None]
        penalty = (length + 1) ** search.length_penalty
        score, which = (ending.masked_fill(~ends, -math.inf) / penalty).max(1)
        better = score > best_scores[going]  # Indexing with it would wait for the device.
        best_scores[going] = torch.where(better, score, best_scores[going])
        ended, so_far = written[each, which, 1:], best[going, :length]
        best[going, :length] = torch.where(better[:, None], ended, so_far)
        endings[going] += ends.sum(1)

        # Enough endings are not enough: poor ones can come first while the best is still going.
        beaten = best_scores[going] >= scores[:, 0] / penalty
        # The one wait for each token: the host has to know how many are left.
        left = each[~(at_limit | (beaten & (endings[going] >= search.beam)))]
        if len(left) == 0:
            break
        parents, ids = choices[left] // pieces, choices[left] % pieces
        written = torch.cat([written[left[:, None], parents], ids[:, :, None]], dim=2)
        shrunk = len(left) < len(going)
        if shrunk or search.beam > 1:
            decoder.keep((left[:, None] * width + parents).flatten(), left if shrunk else None)
        going, scores = going[left], scores[left]
    return [[piece for piece in row if piece != search.end] for row in best.tolist()]

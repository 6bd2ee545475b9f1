"""The loop that a tutorial would write: nn.Transformer in fp32, on batches sorted by length.

A peer in `transformer_throughput.py`.
"""

import itertools
import math
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from transformer_turns import report, steps_at_a_go

from azsup_trainers.transformer.data.corpus import Corpus

WIDTH, HEADS, LAYERS, D_FF, PIECES = 256, 4, 3, 512, 8000
SENTENCES = 30


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(PIECES, WIDTH)
        nn.init.normal_(self.embedding.weight, std=WIDTH**-0.5)
        self.body = nn.Transformer(
            WIDTH, HEADS, LAYERS, LAYERS, D_FF, 0.1, batch_first=True, norm_first=True
        )
        angles = torch.arange(256)[:, None] / 10_000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
        self.register_buffer("waves", torch.cat([angles.sin(), angles.cos()], 1))

    def embed(self, ids):
        x = self.embedding(ids) * math.sqrt(WIDTH) + self.waves[: ids.shape[1]]
        return nn.functional.dropout(x, 0.1)

    def forward(self, source, target):
        hidden = self.body(
            self.embed(source),
            self.embed(target),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(target.shape[1], target.device),
            tgt_is_causal=True,
            src_key_padding_mask=source == 0,
            memory_key_padding_mask=source == 0,
        )
        return hidden @ self.embedding.weight.T


def main(corpus, end, device, sentences):
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "enable_nested_tensor")
    model, everything = Model().to(device), np.arange(len(corpus))
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, betas=(0.9, 0.98), eps=1e-9)
    order = np.lexsort((corpus.lengths(everything, 0), corpus.lengths(everything, 1)))
    batches = np.array_split(order, len(order) // sentences)
    random.Random(0).shuffle(batches)
    tokens = 0
    for number, pairs in enumerate(itertools.cycle(batches), 1):
        source, labels = (torch.from_numpy(corpus.padded(pairs, side)[0]) for side in (0, 1))
        tokens += int((labels != 0).sum())
        source, labels = source.to(device), labels.to(device)
        logits = model(source, nn.functional.pad(labels[:, :-1], (1, 0), value=end))
        loss = nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), ignore_index=0, label_smoothing=0.1
        )
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if number % steps_at_a_go(device) == 0:
            report(tokens, device)
            tokens = 0


if __name__ == "__main__":
    main(Corpus(Path(sys.argv[1])), int(sys.argv[2]), sys.argv[3], int(sys.argv[4]))

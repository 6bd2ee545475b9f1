"""Training speed on one core or GPU, beside a plain loop, JoeyNMT and the matmul limit.

    python benchmarks/transformer_throughput.py MULTI30K_FOLDER [--joeynmt ITS_PYTHON]

All train the same model size on the same pieces: 3+3 layers, 256 wide, 8,000 shared pieces. They
take turns, so that a change in the machine's speed hits them alike.
"""

import argparse
import contextlib
import itertools
import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformer_plain
from transformer_joeynmt import joeynmt_steps
from transformer_plain import D_FF, HEADS, LAYERS, PIECES, SENTENCES, WIDTH
from transformer_runs import data_settings
from transformer_turns import clock, steps_at_a_go, steps_of

from azsup.trainer import Job
from azsup_trainers.common.device import open_device
from azsup_trainers.common.streams import Streams
from azsup_trainers.transformer.data.loader import Loader
from azsup_trainers.transformer.data.plan import Position, plan_steps
from azsup_trainers.transformer.registration import TRAINER
from azsup_trainers.transformer.settings import TransformerSettings
from azsup_trainers.transformer.train.learner import open_learner
from azsup_trainers.transformer.train.loop import batching, open_backend
from azsup_trainers.transformer.train.ranks import Ranks
from azsup_trainers.transformer.train.update import learning_rate

TURN_S = 2.0
PLAIN = "nn.Transformer, fp32"


def timed(steps, device):
    """From a generator of token counts, one of (tokens, seconds)."""
    while True:
        started = clock(device)
        tokens = sum(itertools.islice(steps, steps_at_a_go(device)))
        yield tokens, clock(device) - started


def azsup_steps(learner, settings, compute):
    corpus = learner.data.train
    plans = plan_steps(corpus, batching(settings, Ranks()), Position())
    with Loader(corpus, plans, Streams(compute.device), workers=0, depth=4) as loader:
        for number, step in enumerate(loader.steps(), 1):
            learner.update(step, number, learning_rate(settings, number, 0))
            yield step.extent.tokens


def matmul_steps(corpus, pieces, compute):
    """A large matmul, counted as the tokens whose weights take as many operations."""
    sources, targets = (corpus.lengths(np.arange(len(corpus)), side).sum() for side in (0, 1))
    layer = 6 * WIDTH**2 + 2 * WIDTH * D_FF  # The source's include the cross keys and values.
    weights = LAYERS * layer * (1 + sources / targets) + pieces * WIDTH
    side = 4096 if compute.is_cuda else 1024
    a = torch.randn(side, side, dtype=compute.dtype, device=compute.device)
    out = torch.empty_like(a)
    while True:
        torch.mm(a, a, out=out)
        yield 2 * side**3 / (6 * weights)


def race(runners, rounds):
    """Tokens per second. `runners` maps a name to its steps and its share of a turn."""
    totals = {name: np.zeros(2) for name in runners}
    for steps, _ in runners.values():
        next(steps), next(steps)
    for turn in range(1, rounds + 1):
        for name, (steps, share) in runners.items():
            while totals[name][1] < turn * TURN_S * share:
                totals[name] += next(steps)
    return {name: tokens / seconds for name, (tokens, seconds) in totals.items()}


def parse(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="for each loop")
    parser.add_argument("--device", default="cpu", help="JoeyNMT always runs on the CPU")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    parser.add_argument("--joeynmt", metavar="PYTHON", help="of an environment with joeynmt 2.3")
    parser.add_argument(
        "--whole-output",
        action="store_true",
        help="make azsup, like its peers, compute logits for pieces that no target holds",
    )
    parser.add_argument(
        "--sentences", type=int, help="give azsup and the plain loop batches of this many"
    )
    return parser.parse_args(words)


def measure(options):
    """Target tokens a second, by the loop's name."""
    same = {"batch_size": options.sentences, "batch_unit": "sentences"} if options.sentences else {}
    os.environ.update(TRAINER.environment)  # oneDNN reads them when it is first used.
    settings = TransformerSettings(
        **data_settings(options.data),
        **same,
        vocabulary_size=PIECES,
        encoder_layers=LAYERS,
        decoder_layers=LAYERS,
        d_model=WIDTH,
        heads=HEADS,
        d_ff=D_FF,
        threads=1,
    )
    device, compute = options.device, open_device(options.device, options.precision)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        job = Job(settings, Path(folder))
        learner = open_learner(job, compute, open_backend(job, compute, Ranks()), Ranks())
        corpus, vocabulary = learner.data.train, learner.data.vocabularies.target
        ours = stack.enter_context(contextlib.closing(azsup_steps(learner, settings, compute)))
        words = corpus.folder, vocabulary.end, device, options.sentences or SENTENCES
        plain = steps_of(sys.executable, transformer_plain.__file__, *words)
        if options.whole_output:
            learner.model.write_only(torch.ones(PIECES))
        limit = matmul_steps(corpus, int(learner.model.writable.sum()), compute)
        runners = {
            f"azsup, {compute.precision}": (timed(ours, device), 1),
            PLAIN: (stack.enter_context(contextlib.closing(plain)), 1),
            f"matmul limit, {compute.precision}": (timed(limit, device), 0.2),
        }
        if options.joeynmt:
            theirs = joeynmt_steps(options.joeynmt, Path(folder), options.data, vocabulary.model)
            runners["JoeyNMT, fp32"] = stack.enter_context(contextlib.closing(theirs)), 0.5
        return race(runners, math.ceil(options.seconds / TURN_S))


def main():
    options = parse()
    speeds = measure(options)
    print(f"\ntarget tokens per {'CPU second' if options.device == 'cpu' else 'second'}")
    for name, speed in speeds.items():
        print(f"{name:22} {speed:7,.0f} {speed / speeds[PLAIN]:6.2f}×")


if __name__ == "__main__":
    main()

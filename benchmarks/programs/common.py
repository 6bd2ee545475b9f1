"""What the small training programs share: a task, a model, and each one's own record.

They are programs as users write them, and know nothing of azsup.
"""

import argparse
import contextlib
import hashlib
import json
import os
import time
from collections import Counter
from pathlib import Path

import torch
from torch import nn

INPUTS = 16


def parse_options(**more):
    parser = argparse.ArgumentParser()
    defaults = {
        "steps": 40,
        "width": 32,
        "batch": 16,
        "lr": 1e-2,
        "seed": 0,
        "device": "cpu",
        "out": "out",
        "load_ms": 0.0,  # How long a batch takes to load.
    }
    for name, value in {**defaults, **more}.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(value), default=value)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    os.makedirs(options.out, exist_ok=True)
    return options


def examples(count, seed):
    """A smooth function of noise, the same for every seed."""
    teacher = torch.randn(INPUTS, 1, generator=torch.Generator().manual_seed(0)) / INPUTS**0.5
    x = torch.randn(count, INPUTS, generator=torch.Generator().manual_seed(seed + 1))
    return x, torch.sin(x @ teacher)


class Batches(torch.utils.data.Dataset):
    """Each item is a whole batch."""

    def __init__(self, options, count, seed=0):
        x, y = examples(count * options.batch, 1000 * options.seed + seed)
        self.x, self.y = x.split(options.batch), y.split(options.batch)
        self.load_s = options.load_ms / 1000

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        if self.load_s:
            time.sleep(self.load_s)
        return self.x[index], self.y[index]


def loader(options, count, seed=0):
    return torch.utils.data.DataLoader(Batches(options, count, seed), batch_size=None)


def network(options, inputs=INPUTS, outputs=1, batch_norm=False):
    width = options.width
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.BatchNorm1d(width) if batch_norm else nn.Identity(),
        nn.ReLU(),
        nn.Dropout(0.05),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, outputs),
    ).to(options.device)


@torch.no_grad()
def evaluate(model, options):
    model.eval()
    x, y = (each.to(options.device) for each in examples(256, -2))
    loss = nn.functional.mse_loss(model(x), y)
    model.train()
    return loss


class Record:
    """Values by step, and seconds by part of a step, from the second step on."""

    def __init__(self, options, rank=0):
        self.path = Path(options.out, f"record-{rank}.json")
        self.values, self.seconds, self.steps = {}, Counter(), 0
        self.began = self.ended = None

    @contextlib.contextmanager
    def timing(self, part):
        start = time.perf_counter()
        try:
            yield
        finally:
            if self.steps:
                self.seconds[part] += time.perf_counter() - start

    def timed(self, batches):
        with self.timing("data"):
            iterator = iter(batches)
        while True:
            with self.timing("data"):
                batch = next(iterator, None)
            if batch is None:
                return
            yield batch

    def log(self, step, **values):
        for name, value in values.items():
            self.values.setdefault(name, {})[step] = value

    def step_done(self, **values):
        self.steps, self.ended = self.steps + 1, time.perf_counter()
        self.began = self.began or self.ended
        self.log(self.steps, **values)

    def write(self, *modules, **more):
        digest = hashlib.sha256()
        for module in modules:
            for tensor in module.state_dict().values():
                digest.update(tensor.cpu().numpy().tobytes())
        content = {"weights": digest.hexdigest(), "steps": self.steps, "values": self.values}
        seconds = {**self.seconds, "total": self.ended - self.began}
        self.path.write_text(json.dumps({**content, "seconds": seconds, **more}, default=float))

"""An ordinary training script with ways to make it slow, for why_verdicts.py.

It knows nothing of azsup unless --phases is given. Its last line is its steps per second.
"""

import argparse
import contextlib
import mmap
import os
import random
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

BLOCK = 4096


def decode(work):
    """Stands for parsing or augmenting one batch in Python."""
    return sum(i * i % 7 for i in range(work)) % 2


class Batches(IterableDataset):
    def __init__(self, options):
        self.options = options

    def __iter__(self):
        options = self.options
        batch = torch.randn(options.batch, options.width)
        if options.read:
            # Past the page cache, as a data set larger than memory would be.
            file = os.open(options.read, os.O_RDONLY | os.O_DIRECT * (not options.cached))
            blocks, buffer = os.fstat(file).st_size // BLOCK, mmap.mmap(-1, BLOCK)
        if options.mapped:
            with open(options.mapped, "rb") as data:
                pages = mmap.mmap(data.fileno(), 0, prot=mmap.PROT_READ)
            pages.madvise(mmap.MADV_RANDOM)
        while True:
            for _ in range(options.batch * 8 if options.mapped else 0):
                pages[random.randrange(len(pages))]
            for _ in range(options.batch * 8 if options.read else 0):
                os.preadv(file, [buffer], BLOCK * random.randrange(blocks))
            yield batch + decode(options.decode)


def save(state):
    with open("checkpoint.pt", "wb") as file:
        torch.save(state, file)
        os.fsync(file.fileno())


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    numbers = {"seconds": 8, "width": 512, "batch": 256, "decode": 0, "workers": 0, "threads": 1}
    numbers |= {"save-every": 0, "leak-mb-per-s": 0, "hold-mb": 0, "sleep-ms": 0}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--read", metavar="FILE")
    parser.add_argument("--mapped", metavar="FILE")
    parser.add_argument("--cached", action="store_true")
    parser.add_argument("--phases", action="store_true")
    return parser.parse_args()


def main():
    options = parse()
    phase = contextlib.nullcontext
    if options.phases:
        from azsup import phase
    torch.set_num_threads(options.threads)
    width = options.width
    model = nn.Sequential(*(m for _ in range(3) for m in (nn.Linear(width, width), nn.ReLU())))
    ballast, leaked = torch.ones(2**23 if options.save_every else 1), []
    leaked += [torch.ones(2**18) for _ in range(options.hold_mb)]
    batches = iter(DataLoader(Batches(options), batch_size=None, num_workers=options.workers))
    next(batches)
    print("step=0 loss=1.0")
    step, started, printed_s = 0, time.monotonic(), 0.0
    while (elapsed_s := time.monotonic() - started) < options.seconds:
        with phase("train"):
            loss = model(next(batches)).square().mean()
            loss.backward()
        step += 1
        if options.save_every and step % options.save_every == 0:
            with phase("checkpoint"):
                save([model.state_dict(), ballast])
        while len(leaked) < options.leak_mb_per_s * elapsed_s:
            leaked.append(torch.ones(2**18))
        if options.sleep_ms:
            time.sleep(options.sleep_ms / 1000)
        if elapsed_s - printed_s >= 1:
            printed_s = elapsed_s
            print(f"step={step} loss={loss.item():.4f}")
    print(f"steps_per_s={step / elapsed_s:.3f}")


if __name__ == "__main__":
    main()

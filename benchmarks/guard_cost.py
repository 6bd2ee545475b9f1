"""For `guard.py`: a loop that turns the guard on and off every 20 steps, and times both."""

import gc
import json
import statistics
import sys
import time

import torch
from torch import nn

BLOCK = 20  # So that each block has one copy of the state.


def main(blocks: int, device: str) -> None:
    torch.set_num_threads(1)
    width, rows = (256, 768) if device == "cpu" else (8, 8)
    layers = [
        nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU()) for _ in "abc"
    ]
    model = nn.Sequential(*layers, nn.Linear(width, 1)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    x = torch.randn(rows, width, device=device)
    data = [(x, x[:, :1])] * BLOCK

    def block() -> float:
        started = time.thread_time()
        for x, y in torch.utils.data.DataLoader(data, batch_size=None):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
        return (time.thread_time() - started) / BLOCK

    block()
    if device != "cpu":
        import azsup

        with azsup.phase("counted"):
            for _ in range(blocks):
                block()
        return
    guard = next(each for each in gc.get_objects() if type(each).__name__ == "Guard")
    pairs = []
    for _ in range(blocks):
        guard._is_on = False
        without_s = block()
        guard._is_on = True
        pairs.append((without_s, block()))
    step_s = statistics.median(without for without, _ in pairs)
    ratio = statistics.median(guarded / without for without, guarded in pairs)
    print(json.dumps({"step_s": step_s, "ratio": ratio}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])

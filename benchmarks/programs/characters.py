"""A character-level language model of Python's reference manual. It only prints its loss."""

import argparse
from pydoc_data.topics import topics

import torch
from torch import nn

CONTEXT, BATCH, TRAINING_CHARACTERS, VALIDATION_CHARACTERS = 6, 128, 12_000, 3_000


def examples():
    text = " ".join(" ".join(topics.values()).lower().split())
    codes = torch.tensor(list(text.encode("ascii", "ignore")[:200_000]))
    windows = codes.unfold(0, CONTEXT + 1, CONTEXT + 1)
    windows = windows[torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))]
    return windows[:TRAINING_CHARACTERS], windows[-VALIDATION_CHARACTERS:]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--weight-decay", type=float, default=0.01)
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    training, validation = examples()
    model = nn.Sequential(
        nn.Embedding(128, 12),
        nn.Flatten(),
        nn.Linear(12 * CONTEXT, 128),
        nn.ReLU(),
        nn.Dropout(options.dropout),
        nn.Linear(128, 128),
    )
    optimizer = torch.optim.AdamW(model.parameters(), options.lr, weight_decay=options.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)

    def loss_on(windows):
        return nn.functional.cross_entropy(model(windows[:, :-1]), windows[:, -1])

    for step in range(1, options.steps + 1):
        optimizer.zero_grad()
        loss_on(training[torch.randint(len(training), (BATCH,))]).backward()
        optimizer.step()
        schedule.step()
        if step % 20 == 0:
            model.eval()
            with torch.no_grad():
                print(f"step {step} val_loss={loss_on(validation).item():.5f}")
            model.train()


if __name__ == "__main__":
    main()

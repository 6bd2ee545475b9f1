"""A plain loop that prints nothing: BatchNorm, a DataLoader, a schedule and checkpoints."""

import os

import torch
from common import Record, evaluate, loader, network, parse_options


def train(options, model, forward, record, rank=0):
    optimizer = torch.optim.AdamW(model.parameters(), options.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    for step, (x, y) in enumerate(record.timed(loader(options, options.steps, rank)), 1):
        with record.timing("forward"):
            x, y = x.to(options.device), y.to(options.device)
            loss = torch.nn.functional.mse_loss(forward(x), y)
        with record.timing("backward"):
            loss.backward()
        with record.timing("optimizer"):
            optimizer.step()
        record.step_done(loss=loss.detach(), lr=schedule.get_last_lr()[0])
        optimizer.zero_grad()
        schedule.step()
        if options.save_every and step % options.save_every == 0 and rank == 0:
            with record.timing("saving"):
                torch.save(model.state_dict(), f"{options.out}/model.tmp")
            os.replace(f"{options.out}/model.tmp", f"{options.out}/model-{step}.pt")


if __name__ == "__main__":
    options = parse_options(save_every=15)
    model, record = network(options, batch_norm=True), Record(options)
    train(options, model, model, record)
    record.write(model, eval_loss=evaluate(model, options))

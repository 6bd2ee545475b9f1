"""Half precision with a loss scaler, accumulation and clipping. Its first steps overflow."""

import torch
from common import Record, evaluate, loader, network, parse_options

options = parse_options(accumulate=2)
model, record = network(options), Record(options)
optimizer = torch.optim.AdamW(model.parameters(), options.lr)
scaler = torch.amp.GradScaler(options.device, init_scale=2.0**21)
losses = []
for x, y in record.timed(loader(options, options.steps * options.accumulate)):
    with record.timing("forward"), torch.autocast(options.device, torch.float16):
        x, y = x.to(options.device), y.to(options.device)
        loss = torch.nn.functional.mse_loss(model(x), y) / options.accumulate
    with record.timing("backward"):
        scaler.scale(loss).backward()
    losses.append(loss.detach())
    if len(losses) == options.accumulate:
        with record.timing("optimizer"):
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
        record.step_done(loss=sum(each.double() for each in losses), lr=options.lr)
        scaler.update()
        optimizer.zero_grad()
        losses = []
record.write(model, eval_loss=evaluate(model, options), scale=scaler.get_scale())

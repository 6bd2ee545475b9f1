"""The plain loop on several ranks: `torchrun --nproc-per-node 2 ddp.py`."""

import torch
from common import Record, evaluate, network, parse_options
from plain import train

options = parse_options(save_every=15)
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
model, record = network(options), Record(options, rank)
train(options, model, torch.nn.parallel.DistributedDataParallel(model), record, rank)
record.write(model, eval_loss=evaluate(model, options))
torch.distributed.destroy_process_group()

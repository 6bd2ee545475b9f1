"""The plain loop under `torch.compile(fullgraph=True)`."""

import torch
from common import Record, evaluate, network, parse_options
from plain import train

options = parse_options(save_every=0, backend="aot_eager")
model, record = network(options), Record(options)
train(options, model, torch.compile(model, fullgraph=True, backend=options.backend), record)
graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
record.write(model, eval_loss=evaluate(model, options), graphs=graphs)

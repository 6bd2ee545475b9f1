"""Hugging Face's Trainer, with evaluation and checkpoints. Its record is its `log_history`."""

import torch
import transformers
from common import Batches, Record, evaluate, network, parse_options


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network(options)

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.network(x), labels)}


class CountSteps(transformers.TrainerCallback):
    def on_step_end(self, *args, **kwargs):
        record.step_done()


options = parse_options()
model, record = Regression(), Record(options)
arguments = transformers.TrainingArguments(
    options.out,
    max_steps=options.steps,
    learning_rate=options.lr,
    per_device_train_batch_size=1,
    per_device_eval_batch_size=1,
    logging_steps=5,
    eval_strategy="steps",
    eval_steps=options.steps // 2,
    save_steps=options.steps // 2,
    use_cpu=options.device == "cpu",
    report_to="tensorboard",
    seed=options.seed,
)
trainer = transformers.Trainer(
    model,
    arguments,
    data_collator=lambda batches: dict(zip(("x", "labels"), batches[0], strict=True)),
    train_dataset=Batches(options, options.steps),
    eval_dataset=Batches(options, 4, seed=1),
    callbacks=[CountSteps()],
)
trainer.train()
for entry in trainer.state.log_history:
    record.log(**entry)
record.write(model, eval_loss=evaluate(model.network, options))

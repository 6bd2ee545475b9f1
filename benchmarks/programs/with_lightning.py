"""PyTorch Lightning, with validation. Its record is its own `metrics.csv`."""

import csv

import lightning
import torch
from common import Record, evaluate, loader, network, parse_options
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger


class Regression(lightning.LightningModule):
    def __init__(self, hidden_width):
        super().__init__()
        self.save_hyperparameters()
        self.network = network(options)

    def training_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.network(batch[0]), batch[1])
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def on_train_batch_end(self, *_):
        record.step_done()

    def validation_step(self, batch):
        self.log("val_loss", torch.nn.functional.mse_loss(self.network(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), options.lr)


options = parse_options(epochs=2)
model, record, logger = Regression(options.width), Record(options), CSVLogger(options.out)
trainer = lightning.Trainer(
    accelerator=options.device,
    max_epochs=options.epochs,
    logger=logger,
    log_every_n_steps=5,
    callbacks=[LearningRateMonitor("step")],
)
trainer.fit(model, loader(options, options.steps // options.epochs), loader(options, 4, seed=1))
with open(f"{logger.log_dir}/metrics.csv") as file:
    for row in csv.DictReader(file):
        record.log(int(row.pop("step")), **{name: float(v) for name, v in row.items() if v})
record.write(model, eval_loss=evaluate(model.network.to(options.device), options))

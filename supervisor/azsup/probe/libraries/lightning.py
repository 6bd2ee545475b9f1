"""PyTorch Lightning: what it logs, its total, its hyperparameters and its checkpoints.

A callback or a logger of ours would show in the trainer's own lists, and move its checkpoints.
"""

from __future__ import annotations

import sys
from typing import Any

from .. import hooks, metrics, params, position, saves, steps

_SOURCE = "framework"
_watched: set[type] = set()


class _Trainer:
    logger_id = 0  # Of its first logger. All of them are given the same.


def attach(lightning: Any) -> None:
    name = f"{lightning.__name__}.trainer.connectors.logger_connector.logger_connector"
    hooks.wrap(lightning.strategies.Strategy, "on_train_start", before=_train_start)
    saves.watch(lightning.Trainer, "save_checkpoint", _checkpoint, every_rank=True)
    hooks.wrap(sys.modules[name]._LoggerConnector, "log_metrics", before=_log_metrics)


def _checkpoint(trainer: object, filepath: Any, *args: Any, **kwargs: Any) -> Any:
    return filepath


def _train_start(strategy: Any) -> None:
    module = strategy.lightning_module
    trainer = module.trainer
    _watch_logger(trainer)
    for holder in trainer.datamodule, module:
        params.report(params.LOGGER, getattr(holder, "hparams", {}))
    total = trainer.estimated_stepping_batches
    if total == trainer.max_steps and not module.automatic_optimization:
        total //= max(1, len(trainer.optimizers))  # `max_steps` counts each one's updates.
    steps.number = _step(trainer)
    position.lead(steps.number, total)


def _step(trainer: Any) -> int:
    return int(trainer.fit_loop.epoch_loop._batches_that_stepped)


def _log_metrics(connector: Any, values: Any, step: int | None = None) -> None:
    trainer = connector.trainer
    _watch_logger(trainer)
    if values and not trainer.loggers:
        at = _step(trainer) if step is None else step
        metrics.log(_SOURCE, at, {"epoch": trainer.current_epoch, **values})


def _watch_logger(trainer: Any) -> None:
    """Callbacks call the logger directly, as `LearningRateMonitor` does."""
    if not trainer.loggers:
        return
    kind, _Trainer.logger_id = type(trainer.loggers[0]), id(trainer.loggers[0])

    def logged(logger: Any, *args: Any, **kwargs: Any) -> None:
        if id(logger) == _Trainer.logger_id and type(logger) is kind:
            given = {**dict(zip(("metrics", "step"), args)), **kwargs}
            metrics.log(_SOURCE, given.get("step"), given.get("metrics", {}))

    if kind not in _watched:
        _watched.add(kind)
        hooks.wrap(kind, "log_metrics", before=logged)

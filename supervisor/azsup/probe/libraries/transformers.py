"""Hugging Face's Trainer: what it logs, its total, its arguments and its checkpoints."""

from __future__ import annotations

import os
from typing import Any

from .. import hooks, metrics, params, position, saves, steps


def attach(trainer: Any) -> None:
    hooks.wrap(trainer.CallbackHandler, "on_train_begin", before=_train_begin)
    hooks.wrap(trainer.CallbackHandler, "on_step_end", before=_step_end)
    hooks.wrap(trainer.CallbackHandler, "on_log", before=_log)
    saves.watch(trainer.Trainer, "_save_checkpoint", _checkpoint_folder, every_rank=True)


def _train_begin(handler: object, args: Any, state: Any, *more: Any, **others: Any) -> None:
    steps.number = state.global_step
    position.lead(state.global_step, state.max_steps)
    params.report(params.LOGGER, args.to_dict())


def _step_end(handler: object, args: Any, state: Any, *more: Any, **others: Any) -> None:
    if position.step != state.global_step:  # Its optimiser is not one of torch's.
        steps.number = state.global_step
        position.advance(state.global_step)


def _log(handler: object, args: Any, state: Any, control: object, logs: Any, **others: Any) -> None:
    if state.is_world_process_zero:  # It has averaged over the ranks.
        metrics.log("framework", state.global_step, logs)


def _checkpoint_folder(trainer: Any, model: object, trial: Any, *args: Any, **kwargs: Any) -> str:
    return os.path.join(trainer._get_output_dir(trial), f"checkpoint-{trainer.state.global_step}")

"""Keras 3, on any backend: each epoch's logs, its total and its checkpoints."""

from __future__ import annotations

import sys
import time
from typing import Any

from .. import hooks, metrics, params, position, saves

_SOURCE = "framework"
_RUNNING_INTERVAL_S = 10.0  # Within a long epoch, its running means are recorded this often.


class _Fit:
    before_epoch = 0  # Steps.
    recorded_at = 0.0
    named = False


def attach(keras: Any) -> None:
    callbacks = sys.modules["keras.src.callbacks"]
    hooks.wrap(callbacks.CallbackList, "on_epoch_begin", before=_epoch_begin)
    hooks.wrap(callbacks.CallbackList, "on_train_batch_end", before=_batch_end)
    hooks.wrap(callbacks.CallbackList, "on_test_batch_end", before=_test_batch_end)
    hooks.wrap(callbacks.CallbackList, "on_epoch_end", after=_epoch_end)
    # A list gets its logs as tensors, which may be on a GPU. Its callbacks get numbers.
    hooks.wrap(callbacks.ProgbarLogger, "on_train_batch_end", before=_running_means)
    for name in "save", "save_weights":
        saves.watch(keras.Model, name, _checkpoint)


def _checkpoint(model: object, filepath: Any, *args: Any, **kwargs: Any) -> Any:
    return filepath


def _epoch_begin(callbacks: Any, epoch: int, logs: object = None) -> None:
    fit = callbacks.params or {}
    epochs, steps = fit.get("epochs"), fit.get("steps")
    _Fit.before_epoch = epoch * steps if steps else (position.step or 0) if epoch else 0
    _Fit.recorded_at = time.monotonic()
    position.lead(_Fit.before_epoch, epochs * steps if epochs and steps else None)
    if not _Fit.named:
        optimizer: Any = getattr(callbacks.model, "optimizer", None)
        config = optimizer.get_config() if hasattr(optimizer, "get_config") else {}
        params.report(params.LOGGER, {"epochs": epochs, "optimizer": config})


def _batch_end(callbacks: object, batch: int, logs: Any = None) -> None:
    position.advance(_Fit.before_epoch + batch + 1)
    if not _Fit.named:  # Or its bar would be read for them until the epoch's end.
        _Fit.named = True
        metrics.write(_SOURCE, None, dict.fromkeys(logs or ()))


def _test_batch_end(*args: Any, **kwargs: Any) -> None:
    position.show_life()


def _running_means(bar: object, batch: int, logs: Any = None) -> None:
    if time.monotonic() - _Fit.recorded_at >= _RUNNING_INTERVAL_S:
        _Fit.recorded_at = time.monotonic()
        metrics.log(_SOURCE, _Fit.before_epoch + batch + 1, logs or {})


def _epoch_end(_: object, callbacks: Any, epoch: int, logs: Any = None) -> None:
    # `History` has them as numbers.
    history = getattr(getattr(callbacks.model, "history", None), "history", {})
    values = {name: series[-1] for name, series in history.items() if name in (logs or history)}
    metrics.log(_SOURCE, position.step, {**values, "epoch": epoch + 1})

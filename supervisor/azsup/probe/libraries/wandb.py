"""Metrics and config from wandb's calls. Its own files are buffered, and so would come late."""

from __future__ import annotations

import sys
from typing import Any

from .. import hooks, metrics, params


class _Run:
    step = 0  # wandb's own count: reading `run.step` is a round trip to its service.
    config: Any = None


def attach(wandb: Any) -> None:
    run = sys.modules["wandb.sdk.wandb_run"].Run
    for kind in [run, *run.__subclasses__()]:  # A disabled run has a class of its own.
        if "log" in vars(kind):
            hooks.wrap(kind, "log", after=_logged)
    hooks.wrap(wandb, "init", after=_started)
    for name in "update", "setdefaults", "__setitem__", "__setattr__":
        hooks.wrap(wandb.Config, name, after=_configured)


def _started(run: Any, *args: Any, **kwargs: Any) -> None:
    if run.config is not _Run.config:
        _Run.step, _Run.config = run.starting_step if run.resumed else 0, run.config
    _configured(None, run.config)


def _configured(_: object, config: Any, *args: Any, **kwargs: Any) -> None:
    if config is _Run.config:
        params.report(params.LOGGER, dict(config.items()))


def _logged(
    _: object,
    run: object,
    data: Any,
    step: Any = None,
    commit: Any = None,
    *more: Any,
    **others: Any,
) -> None:
    if step is None:
        metrics.log("wandb_counted", _Run.step, data)
    else:
        metrics.log("wandb", step, data)
        _Run.step = max(_Run.step, step)
    _Run.step += bool(commit or (step is None and commit is None))

"""Metrics and parameters from MLflow's client, which its functions and autologging all call."""

from __future__ import annotations

import ast
from itertools import groupby
from typing import Any

from .. import hooks, metrics, params, position

_at_step_zero: set[str] = set()


def attach(client: Any) -> None:
    hooks.wrap(client.MlflowClient, "log_metric", after=_metric)
    hooks.wrap(client.MlflowClient, "log_param", after=_param)
    hooks.wrap(client.MlflowClient, "log_batch", after=_batch)


def _metric(
    _: object,
    client: object,
    run_id: str,
    key: str,
    value: Any,
    timestamp: object = None,
    step: int | None = None,
    *more: Any,
    **others: Any,
) -> None:
    _log(step, {key: value})


def _param(
    _: object, client: object, run_id: str, key: str, value: Any, *more: Any, **others: Any
) -> None:
    _report({key: value})


def _batch(
    _: object,
    client: object,
    run_id: str,
    metrics: Any = (),
    params: Any = (),
    *more: Any,
    **others: Any,
) -> None:
    for step, group in groupby(metrics, lambda metric: metric.step):
        _log(step, {metric.key: metric.value for metric in group})
    _report({param.key: param.value for param in params})


def _log(step: int | None, values: dict[str, Any]) -> None:
    values = {name: value for name, value in values.items() if not name.startswith("system/")}
    if not step:
        # MLflow puts all that is logged with no step at 0, which would make no curve.
        step = (position.step or 0) if _at_step_zero.intersection(values) else 0
        _at_step_zero.update(values)
    metrics.log("mlflow", step, values)


def _report(values: dict[str, Any]) -> None:
    if values:
        params.report(params.LOGGER, {name: _typed(value) for name, value in values.items()})


def _typed(value: Any) -> Any:
    """MLflow has turned it into text."""
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return value

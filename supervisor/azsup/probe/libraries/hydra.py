"""Parameters from Hydra's composed config."""

from __future__ import annotations

import re
import sys
from typing import Any

from .. import hooks, params

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")


def attach(hydra: Any) -> None:
    holder = sys.modules["hydra.core.hydra_config"].HydraConfig
    hooks.wrap(holder, "set_config", before=lambda _, cfg: _report(cfg))
    hooks.wrap(hydra, "compose", after=lambda config, *args, **kwargs: _report(config))


def _report(config: Any) -> None:
    values = dict(params.flatten(config))
    for name, value in values.items():
        reference = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
        if reference:
            values[name] = values.get(reference[1], value)
    params.report(params.HYDRA, {k: v for k, v in values.items() if not k.startswith("hydra.")})

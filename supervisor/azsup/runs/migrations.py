"""`state.json` as release 0.1 wrote it, which held worded warnings in place of their facts."""

import contextlib
import json
from typing import Any


def upgraded(state: Any) -> Any:
    """The content of a `state.json`, with today's keys."""
    if not isinstance(state, dict) or not isinstance(warnings := state.get("warnings"), dict):
        return state
    texts = {key: str(text) for key, text in warnings.items()}
    attempt = state.get("attempt")
    if attempt and "stall" in texts:
        stall = texts["stall"].removeprefix("it may have hung: ").rpartition(". --stall")[0]
        attempt = attempt | {"stall": stall}
    applied = state.get("applied", {})
    return state | {
        "attempt": attempt,
        "missed_metrics": bool(state.get("metrics")),
        "non_finite": {
            key.removeprefix("non_finite "): _non_finite(text)
            for key, text in texts.items()
            if key.startswith("non_finite ")
        },
        "disk_full": "disk_full" in texts,
        "unsaved": texts.get("unsaved", "").removeprefix("it may not have saved: ") or None,
        "cancelled": texts.get("cancelled"),
        # There, a value from `azsup set` overrode a lowered one even if it was older.
        "lowered": {k: v for k, v in state.get("lowered", {}).items() if k not in applied},
    }


def _non_finite(text: str) -> dict[str, Any]:
    what, _, at = text.rpartition(" is ")[2].partition(" at step ")
    step = None
    with contextlib.suppress(ValueError):
        step = json.loads(at)
    return {"is_nan": what == "NaN", "step": step}

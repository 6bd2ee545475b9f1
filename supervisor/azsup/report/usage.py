"""`usage.jsonl` as series: `cpu`, `rss`, `cores`, `memory`, `gpu0.util`, `gpu0.memory`..."""

import contextlib
from typing import Any

from azsup.report.history import History, Record
from azsup.runs.folder import RunFolder


def usage_history(folder: RunFolder) -> History:
    return History(lambda: [folder.usage_file], flatten=flatten_usage)


def flatten_usage(record: Record) -> Record:
    flat: dict[str, Any] = {}
    with contextlib.suppress(KeyError, TypeError, AttributeError):  # Keep what a damaged one has.
        flat["time"] = record["time"]
        run = record.get("run") or {}
        flat["cpu"], flat["rss"] = run.get("cpu_percent"), run.get("rss_bytes")
        if cores := record["cores_percent"]:
            flat["cores"] = sum(cores) / len(cores)
        flat["memory"] = record["memory_total_bytes"] - record["memory_available_bytes"]
        for gpu in record["gpus"]:
            flat[f"gpu{gpu['index']}.util"] = gpu["util_percent"]
            flat[f"gpu{gpu['index']}.memory"] = gpu["used_bytes"]
    return {name: value for name, value in flat.items() if value is not None}

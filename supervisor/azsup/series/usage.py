"""`usage.jsonl` as series: `cpu`, `rss`, `cores`, `memory`, `gpu0.util`, `gpu0.memory`..."""

from azsup.runs.folder import RunFolder
from azsup.runs.usage import UsageSample, parse_usage
from azsup.series.history import History, Record


def usage_history(folder: RunFolder) -> History:
    return History(lambda: [folder.usage_file], flatten=_flatten_stored)


def _flatten_stored(record: Record) -> Record:
    return next(map(flatten_usage, parse_usage([record])), {})


def flatten_usage(sample: UsageSample) -> Record:
    flat: Record = {"time": sample.time, "cpu": sample.run.cpu_percent, "rss": sample.run.rss_bytes}
    if cores := sample.cores_percent:
        flat["cores"] = sum(cores) / len(cores)
    if sample.memory_total_bytes is not None and sample.memory_available_bytes is not None:
        flat["memory"] = sample.memory_total_bytes - sample.memory_available_bytes
    for gpu in sample.gpus:
        flat[f"gpu{gpu.index}.util"] = gpu.util_percent
        flat[f"gpu{gpu.index}.memory"] = gpu.used_bytes
    return {name: value for name, value in flat.items() if value is not None}

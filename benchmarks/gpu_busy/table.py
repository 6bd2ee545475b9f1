"""The counts, as lines of text."""

import statistics
from collections import Counter
from collections.abc import Iterator

_WAITS = ("syncs", "event_waits", "device_waits")
_HEADINGS = (
    *("phase", "passes", "median batch", "launches", "a pass", "host waits", "a pass"),
    *("GPU s", "host s", "predicted s", "of the time", "busy", "peak MiB"),
)


def table(counted: dict[str, Counter[str]]) -> list[str]:
    total = sum(counted.values(), Counter[str]())
    total["peak_bytes"] = max((each["peak_bytes"] for each in counted.values()), default=0)
    rows = [_HEADINGS]
    rows += [_row(name, each, total) for name, each in (*counted.items(), ("all", total))]
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in rows]


def costliest(counted: dict[str, Counter[str]]) -> Iterator[str]:
    for phase, each in counted.items():
        for prefix in ("gpu_s in ", "launches in ", *(f"{kind} at " for kind in _WAITS)):
            if top := _starting(each, prefix).most_common(8):
                yield f"{phase}, {prefix}" + ", ".join(f"{k} {v:,.4g}" for k, v in top)


def _starting(counted: Counter[str], prefix: str) -> Counter[str]:
    return Counter({k.removeprefix(prefix): v for k, v in counted.items() if k.startswith(prefix)})


def _row(name: str, counted: Counter[str], total: Counter[str]) -> tuple[str, ...]:
    sizes = list(map(int, _starting(counted, "batches of ").elements()))
    launches, waits = counted["launches"], sum(counted[kind] for kind in _WAITS)

    def ratio(part: float, whole: float, style: str) -> str:
        return format(part / whole, style) if whole else "–"

    return (
        name,
        f"{len(sizes):,}",
        f"{statistics.median(sizes):,.0f}" if sizes else "–",
        f"{launches:,}",
        ratio(launches, len(sizes), ",.1f"),
        f"{waits:,}",
        ratio(waits, len(sizes), ".2f"),
        *(f"{counted[key]:.3f}" for key in ("gpu_s", "host_s", "predicted_s")),
        ratio(counted["predicted_s"], total["predicted_s"], ".0%"),
        ratio(counted["gpu_s"], counted["predicted_s"], ".0%"),
        f"{counted['peak_bytes'] / 2**20:,.0f}",
    )

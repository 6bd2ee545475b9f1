"""The limits that cgroups (v1 or v2) put on this process."""

from collections.abc import Iterator
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _folders(controller: str, mount: Path, membership: Path) -> Iterator[Path]:
    """This process's cgroup and its ancestors, nearest first: a limit on any of them binds."""
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for relative in (own, *own.parents):
            yield mount / controllers / relative


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def cpu_quota(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> float | None:
    """The CPUs' worth of time allowed, or None without a limit."""
    quotas = []
    for folder in _folders("cpu", mount, membership):
        words = _read(folder / "cpu.max").split() or [
            _read(folder / name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        if len(words) == 2 and all(word.isdecimal() for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def memory_limit_bytes(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> int | None:
    texts = [
        _read(folder / name).strip()
        for folder in _folders("memory", mount, membership)
        for name in ("memory.max", "memory.limit_in_bytes")
    ]
    # Version 1 writes "no limit" as a number near 2**63.
    return min((int(t) for t in texts if t.isdecimal() and int(t) < 2**60), default=None)


def oom_kills(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> int | None:
    """How many processes the kernel has killed for memory, in this cgroup or else the machine."""
    files = [
        folder / name
        for folder in _folders("memory", mount, membership)
        for name in ("memory.events", "memory.oom_control")
    ]
    for file in (*files, Path("/proc/vmstat")):
        for line in _read(file).splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return None

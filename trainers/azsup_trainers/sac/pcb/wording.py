"""Names and numbers, as they are written in messages and files."""

from collections.abc import Iterable


def plain(text: str, limit: int = 60) -> str:
    """A name from a file, made safe to print."""
    return "".join(char if char.isprintable() else "?" for char in text[:limit])


def decimal(value: float) -> str:
    """To the nanometre, as KiCad writes numbers."""
    return f"{round(value, 6) + 0.0:.6f}".rstrip("0").rstrip(".")


def listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if every[most:] else "")

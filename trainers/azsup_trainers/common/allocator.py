"""Tuning glibc's allocator for a process that computes on the CPU."""

import contextlib
import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory(most_bytes: int = 2**30) -> None:
    """glibc hands each pass's memory back to the kernel; faulting it in again costs a quarter."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, most_bytes)
        mallopt(_M_ARENA_MAX, 1)  # The other arenas are unmapped whenever they empty.

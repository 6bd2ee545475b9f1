"""Writes tensors into the run's folder: atomically, and so that a plain `torch.load` opens them."""

from __future__ import annotations

import collections
import contextlib
import glob
import os
import shutil
import time
from typing import Any, BinaryIO, Iterator, Mapping

from .. import position, steps
from . import objects

_SPARE_BYTES = 16 << 20  # Left free for the log and the script's own files.
_CHUNK_BYTES = 8 << 20
_DROPPED = object()


class Skipped(Exception):
    """The file was not written, for this reason."""


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, steps.torch.Tensor):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def size_of(value: Any) -> int:
    """In bytes. Tied weights count once."""
    return sum({_key(t): t.numel() * t.element_size() for t in tensors_in(value)}.values())


def _key(tensor: Any) -> object:
    if tensor.layout is not steps.torch.strided:
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def write(path: str, value: Any, keep: int, deadline: float = float("inf")) -> None:
    """Then only the `keep` newest files named like it remain. `deadline` is a monotonic time."""
    folder, size = os.path.dirname(path), size_of(value)
    os.makedirs(folder, exist_ok=True)
    kin = os.path.join(glob.escape(folder), os.path.basename(path).partition("-")[0] + "-*.pt")
    for left in glob.glob(kin + ".partial"):
        if not os.path.basename(left).partition("-")[2].startswith(f"{position.attempt()}-"):
            _remove(left)  # By an attempt that was killed.
    free = shutil.disk_usage(folder).free
    if size + _SPARE_BYTES > free:
        raise Skipped(f"it needs {size / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free")
    # On the CPU it opens on any machine, but the copy must not cost the script its memory.
    content = _plain(value, {} if size < objects.free_host_bytes() / 2 else None)
    partial = path + ".partial"
    try:
        with open(partial, "wb") as file:
            paced = _PacedFile(file, size, deadline)
            steps.torch.save(content, paced)
            if paced.error:
                raise paced.error
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        _remove(partial)
    for old in sorted(glob.glob(kin), key=os.path.getmtime)[:-keep]:
        _remove(old)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def _plain(value: Any, on_cpu: dict[object, Any] | None) -> Any:
    """Leaves out what `torch.load` refuses by default, such as a scheduler's functions."""
    if isinstance(value, steps.torch.Tensor):
        if on_cpu is None:
            return value.detach()
        if _key(value) not in on_cpu:
            on_cpu[_key(value)] = value.detach().cpu()
        return on_cpu[_key(value)]
    if value is None or type(value) in (bool, int, float, str, collections.Counter):
        return value
    if isinstance(value, Mapping):
        pairs = ((_plain(key, on_cpu), _plain(item, on_cpu)) for key, item in value.items())
        kept: Any = {
            key: item for key, item in pairs if key is not _DROPPED and item is not _DROPPED
        }
        if hasattr(value, "_metadata"):  # A module's state dict keeps its layers' versions here.
            kept = collections.OrderedDict(kept)
            kept._metadata = _plain(value._metadata, on_cpu)
        return kept
    if isinstance(value, (list, tuple)):
        items = [_plain(item, on_cpu) for item in value]
        items = [None if item is _DROPPED else item for item in items]
        return tuple(items) if isinstance(value, tuple) else items
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return _plain(value.tolist(), on_cpu)
    return _DROPPED


class _PacedFile:
    """Gives up as soon as the speed so far shows that the deadline will be missed.

    It keeps its error and writes no more, since torch would hide an exception behind its own.
    """

    def __init__(self, file: BinaryIO, size: int, deadline: float) -> None:
        self._file, self._size, self._deadline = file, size, deadline
        self._started, self._written = time.monotonic(), 0
        self.error: Exception | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data)
        try:
            for start in range(0, 0 if self.error else len(view), _CHUNK_BYTES):
                self._check_pace()
                self._written += self._file.write(view[start : start + _CHUNK_BYTES])
        except (OSError, Skipped) as error:
            self.error = error
        return len(view)

    def _check_pace(self) -> None:
        now, left = time.monotonic(), max(0, self._size - self._written)
        measured = self._written >= 4 * _CHUNK_BYTES
        needs_s = left * (now - self._started) / self._written if measured else 0.0
        if left and now + needs_s > self._deadline:
            raise Skipped(
                f"{self._size / 1e6:,.0f} MB could not be written within the grace. Raise --grace"
            )

    def flush(self) -> None:
        """The caller flushes, once it knows that all was written."""

"""The transformer's speed beside a plain loop's, and the times that its host waits."""

import contextlib
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformer_throughput

import azsup
from azsup.trainer import Job
from azsup_trainers.transformer.settings import TransformerSettings
from azsup_trainers.transformer.train import loop
from azsup_trainers.transformer.train.backend import Backend
from gpu_check.probe import Probe, StepFailed
from gpu_check.steps import corpus, sizes
from tests.trainers.transformer.syncs import counting_syncs

_BATCHES, _SENTENCES_A_BATCH = 100, 4


def speed(probe: Probe) -> None:
    pairs, sentences, seconds = (3000, 8, 2) if probe.on_cpu else (20_000, 128, 4)
    with tempfile.TemporaryDirectory() as folder:
        corpus.write(Path(folder), pairs)
        # Both get the same batches and the same logits to compute: only the loops differ.
        words = [folder, "--device", probe.device, "--seconds", str(seconds)]
        words += ["--sentences", str(sentences), "--whole-output"]
        speeds = transformer_throughput.measure(transformer_throughput.parse(words))
    print(*(f"{name}: {each:,.0f} tokens/s" for name, each in speeds.items()), sep="\n")
    ours = next(name for name in speeds if name.startswith("azsup"))
    size = f"{ours.rpartition(' ')[2]}, 3+3 layers, {sentences} sentences a batch"
    probe.report("transformer eager", speeds[ours], size)
    probe.report("transformer plain", speeds[transformer_throughput.PLAIN], "fp32")


def syncs(probe: Probe) -> None:
    torch.set_num_threads(1)
    how = (
        "calls that would wait for a GPU" if probe.on_cpu else "counted by torch's sync debug mode"
    )
    with tempfile.TemporaryDirectory() as folder:
        data = corpus.write(Path(folder), _BATCHES * _SENTENCES_A_BATCH, valid_pairs=4)
        values = sizes.changes(probe, "transformer") | data
        probe.report("syncs", _count(probe, values), how)
        each = _count(probe, values | {"sync_interval": 1})
    if each < _BATCHES:
        probe.report("syncs", None)
        raise StepFailed(f"the counter misses syncs: it saw {each} of at least {_BATCHES}")
    probe.report("syncs each", each, "the same loop, with sync_interval=1")


class _Counted(BaseException):
    pass


def _count(probe: Probe, values: dict[str, Any]) -> int:
    """In the real trainer's second epoch, since the first also sets up the optimiser."""
    settings = TransformerSettings(
        **values,
        epochs=2,
        vocabulary_size=1000,
        batch_size=_SENTENCES_A_BATCH,
        batch_unit="sentences",
    )
    real_phase, epochs = azsup.phase, []

    @contextlib.contextmanager
    def phase(name: str, **options: Any) -> Iterator[azsup.Phase]:
        with real_phase(name, **options) as opened:
            if name != "train":
                yield opened
            elif not epochs:
                epochs.append([])
                yield opened
            else:
                with (counting_syncs if probe.on_cpu else counting_cuda_syncs)() as found:
                    yield opened
                epochs.append(found)
                raise _Counted

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(azsup, "phase", phase))
        if probe.on_cpu:  # The GPU's operations: the CPU's own read their tensors freely.
            stack.enter_context(mock.patch.object(loop, "open_backend", lambda *_: Backend()))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        with contextlib.suppress(_Counted):
            loop.train(Job(settings, Path(folder)))
    if len(epochs) != 2:
        raise StepFailed('the trainer had no second "train" phase to count in')
    print(f"syncs with sync_interval={settings.sync_interval}: {dict(Counter(epochs[1]))}")
    return len(epochs[1])


@contextlib.contextmanager
def counting_cuda_syncs() -> Iterator[list[str]]:
    """Where each was. The list is filled at the end."""
    places: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode("default")
    # Turning the mode on warns too, about "synchronizing operations".
    syncs = (each for each in caught if "a synchronizing CUDA operation" in str(each.message))
    places += (f"{each.filename}:{each.lineno}" for each in syncs)

"""What the loop measures: summed on the device, and read rarely."""

import math
from dataclasses import dataclass, field

import psutil
import torch
from torch import Tensor

import azsup
from azsup.trainer import Job
from azsup_trainers.common.failures import non_finite
from azsup_trainers.common.streams import Streams, Waits
from azsup_trainers.transformer.data.plan import Extent
from azsup_trainers.transformer.settings import TransformerSettings

# An fp16 scale that was halved this often is not the reason.
_MOST_SKIPPED_IN_A_ROW = 50


@dataclass
class Totals:
    """Of one epoch."""

    tokens: int = 0
    loss: float = 0.0
    skipped_steps: int = 0
    time_s: float = 0.0
    data_wait_s: float = 0.0
    syncs: Waits = field(default_factory=Waits)


@dataclass
class _Unread:
    sums: Tensor | None = None
    steps: int = 0
    batches: int = 0
    tokens: int = 0


class Meter:
    def __init__(
        self, job: Job[TransformerSettings], streams: Streams, device: torch.device, totals: Totals
    ) -> None:
        self._job, self._streams, self._device = job, streams, device
        self.totals = totals
        self._unread = _Unread()
        self._number, self._rate = 0, 0.0
        self._since_memory = self._skipped_in_a_row = 0
        self.start_clock()

    def start_clock(self) -> None:
        """After a validation or a save, whose time is not training's."""
        self._since_s = self._job.elapsed_s()

    def add(self, extent: Extent, number: int, rate: float, outcome: Tensor) -> None:
        """`outcome` is what the `Updater` returned."""
        unread, self._number, self._rate = self._unread, number, rate
        unread.sums = outcome if unread.sums is None else unread.sums + outcome
        unread.steps += 1
        unread.batches += extent.batches
        unread.tokens += extent.tokens
        self._since_memory += extent.batches
        if unread.batches >= self._job.settings.sync_interval:
            self.read()
        if self._since_memory >= self._job.settings.memory_interval:
            self._since_memory = 0
            azsup.log(number, memory_mb=memory_bytes(self._device) / 1e6)

    def read(self) -> None:
        """Wait for the device, and log what it has summed. Raises if training has diverged."""
        unread, self._unread = self._unread, _Unread()
        if unread.sums is None:
            return
        loss, norms, skipped = self._streams.read(unread.sums, self.totals.syncs)
        time_s = self._job.elapsed_s() - self._since_s
        self.start_clock()
        self.totals.tokens += unread.tokens
        self.totals.loss += loss
        self.totals.skipped_steps += int(skipped)
        self.totals.time_s += time_s
        taken = unread.steps - int(skipped)
        azsup.log(
            self._number,
            loss=loss / unread.tokens,
            grad_norm=norms / taken if taken else None,
            learning_rate=self._rate,
            tokens_per_s=unread.tokens / time_s if time_s > 0 else None,
        )
        self._skipped_in_a_row = 0 if taken else self._skipped_in_a_row + unread.steps
        if not math.isfinite(loss):
            raise non_finite("the loss", self._number)
        if self._skipped_in_a_row >= _MOST_SKIPPED_IN_A_ROW:
            raise non_finite("every gradient", self._number)

    def end_epoch(self, epoch: int) -> None:
        """Report the epoch, which may have been cut short, and start on the next."""
        self.read()
        totals, self.totals = self.totals, Totals()
        syncs, mean_s = totals.syncs, totals.syncs.mean_s
        if mean_s is None or totals.time_s <= 0:
            return
        azsup.log(
            self._number,
            epoch=epoch,
            epoch_loss=totals.loss / totals.tokens,
            epoch_s=totals.time_s,
            epoch_tokens_per_s=totals.tokens / totals.time_s,
            data_wait_s=totals.data_wait_s,
            syncs=syncs.count,
            sync_total_s=syncs.total_s,
            sync_mean_s=mean_s,
            sync_longest_s=syncs.longest_s,
            skipped_steps=totals.skipped_steps,
        )
        print(
            f"epoch {epoch}: loss {totals.loss / totals.tokens:.3f}, {totals.time_s:.1f} s, "
            f"{totals.tokens / totals.time_s:,.0f} tokens/s, "
            f"{totals.data_wait_s:.2f} s waiting for data, {syncs.count} syncs "
            f"({syncs.total_s * 1e3:.2f} ms in all, mean {mean_s * 1e3:.2f}, "
            f"longest {syncs.longest_s * 1e3:.2f})",
            flush=True,
        )
        if totals.skipped_steps:
            self._job.note(
                f"epoch {epoch}: {totals.skipped_steps} steps overflowed and were skipped"
            )


def memory_bytes(device: torch.device) -> int:
    """From counters that the host keeps: the driver is not asked."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return psutil.Process().memory_info().rss

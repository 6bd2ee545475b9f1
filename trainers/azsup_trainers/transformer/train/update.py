"""One update of the weights. Nothing here makes the host wait for the device."""

import functools
import itertools
import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from azsup.trainer import Job
from azsup_trainers.common.device import Compute
from azsup_trainers.common.loss_scaler import LossScaler
from azsup_trainers.common.micro_batch import MicroBatch
from azsup_trainers.common.muon import Muon, shape_key
from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.transformer.data.batch import Batch, Step
from azsup_trainers.transformer.model.transformer import Transformer
from azsup_trainers.transformer.settings import TransformerSettings
from azsup_trainers.transformer.train.backend import Backend
from azsup_trainers.transformer.train.ranks import Ranks


def learning_rate(settings: TransformerSettings, number: int, done: float) -> float:
    """For step `number` (from 1), with the share `done` of the run behind it."""
    noam = min(number / settings.warmup_steps, math.sqrt(settings.warmup_steps / number))
    cooling = min(1.0, max(0.0, 1 - done) / settings.cooldown) if settings.cooldown else 1.0
    return settings.learning_rate * settings.lr_scale * noam * cooling


class Updater:
    def __init__(
        self,
        model: Transformer,
        job: Job[TransformerSettings],
        compute: Compute,
        backend: Backend,
        ranks: Ranks,
    ) -> None:
        self._model, self._compute, self._backend, self._ranks = model, compute, backend, ranks
        self._settings = settings = job.settings
        self._parameters: list[Tensor] = list(model.parameters())
        self._adam, self._muon = _optimizers(model, settings, compute)
        self._scaler = LossScaler(compute)
        size = min(settings.batch_size, settings.micro_batch or settings.batch_size)
        self.micro_batch = MicroBatch(job, "micro_batch", size)

    def __call__(
        self, step: Step, number: int, rate: float, safe_point: SafePoint = lambda: None
    ) -> Tensor:
        """Returns, on the device: the summed loss, the gradient's norm, and 1 if it was skipped.

        `safe_point` comes between micro-batches, when the weights are still those before the step.
        """
        try:
            loss = self.micro_batch.run(
                lambda size: self._accumulate(step, number, size, safe_point)
            )
            grads = [cast(Tensor, parameter.grad) for parameter in self._parameters]
            self._ranks.add_up([loss, *grads])
            return torch.stack([loss, *self._apply(grads, rate)])
        finally:
            self._model.zero_grad()

    def _accumulate(self, step: Step, number: int, size: int, safe_point: SafePoint) -> Tensor:
        self._model.zero_grad()
        device, in_tokens = self._compute.device, self._settings.batch_unit == "tokens"
        weight = self._scaler.scale(torch.full((), 1 / step.extent.tokens, device=device))
        batches = step.micro_batches(size, in_tokens, self._backend.at_once)
        if not batches:  # There are more ranks than sentences.
            for parameter in self._parameters:
                parameter.grad = torch.zeros_like(parameter)
            return torch.zeros((), device=device)
        # From the step's number, so that a resumed run needs no generator's state.
        seeds = np.random.SeedSequence((self._settings.seed, number, self._ranks.rank))
        forwards = [
            functools.partial(self._forward, batch, int(seed))
            for batch, seed in zip(batches, seeds.generate_state(len(batches)), strict=True)
        ]
        return torch.stack(
            self._backend.backward(forwards, weight, self._parameters, safe_point)
        ).sum()

    def _forward(self, batch: Batch, seed: int) -> Tensor:
        ops = self._backend.ops(self._settings.dropout, seed)
        with self._compute.autocast():
            return cast(Tensor, self._model(batch, ops, self._settings.label_smoothing))

    def _apply(self, grads: list[Tensor], rate: float) -> tuple[Tensor, Tensor]:
        self._scaler.unscale(grads)
        norm = get_total_norm(grads)
        if self._settings.clip_norm:
            clip_grads_with_norm_(self._parameters, self._settings.clip_norm, norm)
        skipped = (~norm.isfinite()).float()  # In any precision: bf16 can overflow too.
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.found_inf = skipped  # type: ignore[attr-defined]
        self._adam.step()
        if self._muon:
            self._muon.step(rate, self._settings.weight_decay, skipped)
        self._scaler.update(skipped)
        return norm.nan_to_num(0, 0), skipped

    def state_dict(self) -> dict[str, Any]:
        moments = [self._adam.state_dict()["state"]]
        if self._muon:  # Stored as Adam's are, each shape's under the number of its first matrix.
            momenta = self._muon.state_dict().values()
            firsts = itertools.accumulate(map(len, momenta), initial=0)
            moments.append({n: {"momentum": m} for n, m in zip(firsts, momenta, strict=False)})
        return {"moments": moments, "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Only what was learned: the settings in force decide the rest."""
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["moments"][0]})
        if self._muon:
            momenta = [each["momentum"] for each in state["moments"][1].values()]
            self._muon.load_state_dict({shape_key(each.shape[1:]): each for each in momenta})
        self._scaler.load_state_dict(state["scaler"])


def _optimizers(
    model: Transformer, settings: TransformerSettings, compute: Compute
) -> tuple[torch.optim.AdamW, Muon | None]:
    named = dict(model.named_parameters())
    norms = [each for each in named.values() if each.dim() == 1]
    embeddings = [each for name, each in named.items() if name.endswith("embedding")]
    matrices = [each for name, each in named.items() if each.dim() == 2 and "." in name]
    uses_muon = settings.optimizer == "muon"
    groups: list[dict[str, Any]] = [
        {"params": embeddings + ([] if uses_muon else matrices)},
        {"params": norms, "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(
        groups, betas=(0.9, 0.98), eps=1e-9, weight_decay=settings.weight_decay, fused=True
    )
    dtype = torch.bfloat16 if compute.precision == "bf16" else torch.float32
    muon = Muon(matrices, momentum=0.9, rms=0.2, dtype=dtype, tight=True) if uses_muon else None
    return adam, muon

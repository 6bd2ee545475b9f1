import contextlib
import copy
import functools
import gc
import math
import re

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from azsup.trainer import Job
from azsup_trainers.common.device import Compute, open_device
from azsup_trainers.common.loss_scaler import LossScaler
from azsup_trainers.transformer.data.batch import Batch, Step
from azsup_trainers.transformer.model.transformer import Transformer
from azsup_trainers.transformer.settings import TransformerSettings
from azsup_trainers.transformer.train import update as update_module
from azsup_trainers.transformer.train.backend import Backend
from azsup_trainers.transformer.train.cpu_backend import CpuBackend
from azsup_trainers.transformer.train.ranks import Ranks
from azsup_trainers.transformer.train.update import Updater, learning_rate
from tests.trainers.transformer.small import random_corpus, random_model, step_of
from tests.trainers.transformer.syncs import counting_syncs

optimizers = pytest.mark.parametrize("optimizer", ["adam", "muon"])


@pytest.fixture
def corpus(tmp_path):
    return random_corpus(tmp_path)


def updater(model, precision="fp32", backend=None, device="cpu", **settings):
    compute = Compute(torch.device(device), precision)
    job = Job(TransformerSettings(**settings), None)
    return Updater(model, job, compute, backend or Backend(), Ranks())


def applied_gradient(step, **options):
    """From Adam's first moment after one step."""
    update = updater(random_model(), dropout=0, **options)
    outcome = update(step, 1, 0.01)
    moments = update.state_dict()["moments"][0].values()
    return outcome, 10 * torch.cat([each["exp_avg"].flatten() for each in moments])


def test_micro_batches_give_the_gradient_of_the_whole_batch_in_turn_or_side_by_side(corpus):
    whole = applied_gradient(step_of(corpus, range(12)))
    parts = step_of(corpus, range(2), range(2, 9), range(9, 12))
    torch.testing.assert_close(applied_gradient(parts), whole)
    torch.testing.assert_close(applied_gradient(parts, micro_batch=25), whole)
    with contextlib.closing(CpuBackend(2, 8)) as threaded:
        assert threaded.at_once == 2
        torch.testing.assert_close(applied_gradient(parts, backend=threaded), whole)


def test_out_of_memory_halves_the_micro_batch_and_keeps_the_gradient(corpus, monkeypatch, capsys):
    step = step_of(corpus, range(3), range(3, 15))
    whole = applied_gradient(step, batch_size=12, batch_unit="sentences")
    forward = Transformer.forward

    def cramped(self, batch, *rest):
        if len(batch.source) > 3:  # After the first batch has left its gradients.
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch, *rest)

    monkeypatch.setattr(Transformer, "forward", cramped)
    torch.testing.assert_close(applied_gradient(step, batch_size=12, batch_unit="sentences"), whole)
    assert re.findall(r"micro_batch=(\d+) \(out of memory", capsys.readouterr().out) == ["6", "3"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_true_gradient_is_clipped_not_the_scaled_one(corpus, monkeypatch, precision):
    monkeypatch.setattr(update_module, "LossScaler", functools.partial(LossScaler, initial=64.0))
    step = step_of(corpus, range(12))
    outcome, free = applied_gradient(step, precision=precision, clip_norm=None)
    _, clipped = applied_gradient(step, precision=precision, clip_norm=0.01)
    assert free.norm().item() == pytest.approx(outcome[1].item(), rel=1e-3)
    assert clipped.norm().item() == pytest.approx(0.01, rel=1e-3)


@optimizers
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_an_overflow_skips_the_step_and_leaves_no_trace(corpus, optimizer, precision):
    step, model, twin = step_of(corpus, range(4)), random_model(), random_model()
    update, never_overflowed = (
        updater(each, precision, optimizer=optimizer, weight_decay=0.1) for each in (model, twin)
    )

    def set_scale(which, scale):
        state = which.state_dict()
        which.load_state_dict(
            state | {"scaler": state["scaler"] and state["scaler"] | {"scale": scale}}
        )

    set_scale(update, 2.0**24)
    # bf16 has no scale to raise.
    hook = model.encoder_norm.bias.register_hook(
        lambda g: g * math.inf if precision == "bf16" else g
    )
    loss, _, skipped = update(step, 1, 0.01).tolist()
    hook.remove()
    assert math.isfinite(loss)
    assert skipped == 1
    assert all(parameter.grad is None for parameter in model.parameters())
    assert update.state_dict()["scaler"].get("scale") == (2.0**23 if precision == "fp16" else None)
    for each in (update, never_overflowed):
        set_scale(each, 16.0)
        assert each(step, 2, 0.01)[2] == 0
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)


def live_tensors():
    gc.collect()
    return sum(type(each) is torch.Tensor for each in gc.get_objects())


def test_a_step_frees_its_tensors_and_gradients_on_every_path(corpus):
    step, model = step_of(corpus, range(4), range(4, 8)), random_model()
    update = updater(model)

    def interrupt():
        raise KeyboardInterrupt

    assert not update(step, 1, 0.01).requires_grad
    before, weights = live_tensors(), len(list(model.parameters()))
    update(step, 2, 0.01)
    with contextlib.suppress(KeyboardInterrupt):
        update(step, 3, 0.01, interrupt)
    assert live_tensors() == before
    assert [parameter.grad for parameter in model.parameters()] == [None] * weights


@optimizers
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_step_never_makes_the_host_wait(corpus, optimizer, precision):
    update = updater(random_model(), precision, optimizer=optimizer, micro_batch=20)
    step = step_of(corpus, range(3), range(3, 6))
    with counting_syncs() as syncs:
        outcome = update(step, 1, 0.01)
        assert syncs == []
        outcome[0].item(), outcome.tolist(), outcome[outcome > 0]
    assert len(syncs) == 3  # The counter does count.


@pytest.mark.parametrize("mode", [contextlib.nullcontext, FakeTensorMode])
def test_a_step_needs_no_values_and_mixes_no_devices(corpus, monkeypatch, mode):
    """Tensors on the meta device have no values, and refuse to meet the CPU's."""
    shape, real = random_model().shape, step_of(corpus, range(3))
    # Fused Adam has no meta kernel.
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)
    monkeypatch.setattr(torch.optim.AdamW, "_patch_step_function", lambda self: None)
    with mode():
        with torch.device("meta"):
            model = Transformer(shape)
            batch = Batch(*(torch.empty(t.shape, dtype=t.dtype) for t in real.batches[0]))
        update = updater(model, device="meta", optimizer="muon", micro_batch=16)
        outcome = update(Step([batch], real.target_lengths, real.extent), 1, 0.01)
    assert (outcome.device.type, outcome.shape) == ("meta", (3,))


def test_the_whole_batch_is_on_the_device_and_ids_stay_integers(corpus):
    (batch,) = step_of(corpus, range(3), device="meta").batches
    assert {(tensor.device.type, tensor.dtype) for tensor in batch} == {("meta", torch.int64)}


def test_the_rate_follows_noam_and_its_settings():
    def rate(number, done=0.0, **settings):
        chosen = TransformerSettings(learning_rate=0.002, warmup_steps=100, **settings)
        return learning_rate(chosen, number, done)

    assert [rate(n) for n in (50, 100, 400)] == pytest.approx([0.001, 0.002, 0.001])
    assert rate(100, done=0.99, lr_scale=0.5) == pytest.approx(0.001)
    cooled = [rate(100, done, cooldown=0.2) for done in (0.8, 0.9, 1.0, 1.1)]
    assert cooled == pytest.approx([0.002, 0.001, 0, 0])


@pytest.mark.gpu
@optimizers
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_gpu_agrees_with_the_cpu_and_never_syncs(corpus, optimizer, precision):
    model, settings = random_model(), {"dropout": 0, "optimizer": optimizer}
    device = open_device("cuda").device
    on_gpu = updater(copy.deepcopy(model).to(device), precision, device=device, **settings)
    step = step_of(corpus, range(12), device=device)
    first = on_gpu(step, 1, 0.01)
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_gpu(step, 2, 0.01)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    expected = updater(model, **settings)(step_of(corpus, range(12)), 1, 0.01)
    assert first[0].item() == pytest.approx(expected[0].item(), rel=0.02)

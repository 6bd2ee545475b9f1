import pytest
import torch
from torch.nn import functional as F

from azsup_trainers.common.device import open_device
from azsup_trainers.transformer.model import loss as loss_module
from azsup_trainers.transformer.model.loss import chunked_loss


def plain_loss(hidden, weight, labels, smoothing):
    return F.cross_entropy(hidden @ weight.T, labels, reduction="sum", label_smoothing=smoothing)


def outcome(function, compute, rows=50, pieces=300):
    torch.manual_seed(0)
    hidden, weight = (torch.randn(n, 16).to(compute.device) for n in (rows, pieces))
    labels = torch.randint(pieces, (rows,)).to(compute.device)  # Many of them most unlikely.
    with compute.autocast():
        loss = function(hidden.requires_grad_(), weight.requires_grad_(), labels, 0.1)
    return loss.cpu(), *(each.cpu() for each in torch.autograd.grad(3 * loss, [hidden, weight]))


def assert_agrees(compute, tolerance):
    wanted = outcome(plain_loss, open_device("cpu", "fp32"))
    for found, plain in zip(outcome(chunked_loss, compute), wanted, strict=True):
        assert (found - plain).norm() < tolerance * plain.norm()


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-5), ("bf16", 0.02)])
def test_it_is_cross_entropy_on_the_cpu(precision, tolerance):
    assert_agrees(open_device("cpu", precision), tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("precision, tolerance", [("fp32", 5e-3), ("bf16", 0.02), ("fp16", 5e-3)])
def test_it_is_cross_entropy_on_a_gpu(monkeypatch, precision, tolerance):
    monkeypatch.setattr(loss_module, "_GPU_CHUNK_LOGITS", 16 * 300)
    assert_agrees(open_device("cuda", precision), tolerance)


def test_a_gpu_never_holds_all_the_logits(simulated_card, monkeypatch):
    monkeypatch.setattr(loss_module, "_GPU_CHUNK_LOGITS", 64 * 1000)
    outcome(chunked_loss, open_device("cuda", "bf16"), rows=1024, pieces=1000)
    assert torch.cuda.max_memory_allocated() < 2 * 1024 * 1000

import pytest
import torch

from azsup_trainers.common.device import Compute
from azsup_trainers.common.loss_scaler import LossScaler

CPU = torch.device("cpu")


def test_it_goes_on_from_a_grad_scalers_state_halving_and_slowly_growing():
    scaler = LossScaler(Compute(CPU, "fp16"))
    scaler.load_state_dict(torch.amp.GradScaler("cpu", init_scale=8.0).state_dict())
    grad = scaler.scale(torch.ones(()))
    assert grad == 8
    scaler.unscale([grad])
    scaler.update(torch.ones(()))
    assert grad == 1 and scaler.state_dict() == {"scale": 4}
    for _ in range(2000):
        scaler.update(torch.zeros(()))
    assert scaler.state_dict()["scale"] == pytest.approx(8, rel=1e-3)


def test_outside_fp16_it_does_nothing():
    scaler = LossScaler(Compute(CPU, "bf16"))
    scaler.load_state_dict({"scale": 8.0})
    assert scaler.scale(torch.ones(())) == 1 and scaler.state_dict() == {}

import pytest
import torch

from azsup.trainer import TrainerError
from azsup_trainers.common.device import open_device


@pytest.mark.parametrize("capability, precision", [("7.5", "fp16"), ("8.6", "bf16")])
def test_auto_precision_is_native_to_the_card(simulated_card, capability, precision):
    simulated_card.configure(capability=capability)
    assert open_device("cuda").precision == precision


def test_a_rocm_build_is_accepted(simulated_card):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.version, "cuda", None)
        with pytest.raises(TrainerError, match="a build without CUDA"):
            open_device("cuda")
        patch.setattr(torch.version, "hip", "6.4")
        assert open_device("cuda").is_cuda
        with pytest.raises(TrainerError, match=r"ROCm 6\.4.*rocminfo"):
            open_device("cuda:3")

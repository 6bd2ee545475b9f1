import pytest
import torch

from azsup_trainers.common.muon import Muon, orthogonalised


@pytest.mark.parametrize("tight, least", [(True, 0.6), (False, 0.5)])
@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_it_keeps_a_matrixs_directions_and_evens_their_sizes(shape, tight, least):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left @ torch.logspace(-3, -4.5, 16).diag() @ right
    sizes = left.T @ orthogonalised(matrix[None], tight=tight)[0] @ right.T
    torch.testing.assert_close(sizes, sizes.diagonal().diag(), atol=1e-3, rtol=0)
    assert least < sizes.diagonal().min() <= sizes.diagonal().max() < 1.25


@pytest.mark.parametrize("rms", [None, 0.2])
def test_it_agrees_with_one_weight_at_a_time_also_after_loading(rms):
    torch.manual_seed(0)
    weights = [torch.randn(shape) for shape in ((4, 6), (3, 2, 3, 3), (4, 6))]
    twins = [(each.clone(), torch.zeros_like(each)) for each in weights]
    state = {}
    for _ in range(3):
        muon = Muon(weights, 0.9, rms=rms)
        muon.load_state_dict(state)
        for weight, (twin, momentum) in zip(weights, twins, strict=True):
            weight.grad = torch.randn_like(weight)
            momentum.lerp_(weight.grad, 0.1)
            update = orthogonalised(weight.grad.lerp(momentum, 0.9).flatten(1)[None])[0]
            size = rms * max(update.shape) ** 0.5 if rms else 1
            twin.mul_(1 - 0.1 * 0.5).sub_(update.view_as(twin), alpha=0.1 * size)
        muon.step(0.1, weight_decay=0.5)
        state = muon.state_dict()
    torch.testing.assert_close(weights, [twin for twin, _ in twins])
    assert {key: each.shape for key, each in state.items()} == {
        "4x6": (2, 4, 6),
        "3x2x3x3": (1, 3, 18),
    }

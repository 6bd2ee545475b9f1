import gc
from types import SimpleNamespace

import pytest
import torch

from azsup.trainer import Job, TrainerError
from azsup_trainers.common.device import open_device
from azsup_trainers.common.graphs import MARKER, Graphs, open_graphs


class Descent:
    """Work with state. Each call moves the weight a hundredth of its way to `aim`."""

    def __init__(self, graphs):
        self.aim, self.weight = torch.zeros(4, device="cuda"), torch.ones(4, device="cuda")
        self.step = graphs.wrap(self.work, lambda: [self.weight])

    def work(self):
        error = self.weight - self.aim
        total = error.sum()
        self.weight.sub_(error * 0.01)
        return total

    def check(self, calls=8):
        weight = self.weight[0].item()
        for aim in range(2, 2 + calls):
            self.aim.fill_(aim)
            assert self.step().item() == pytest.approx(4 * (weight - aim), rel=1e-4)
            weight -= (weight - aim) * 0.01
        assert self.weight.tolist() == pytest.approx([weight] * 4, rel=1e-4)


def graphs_in(folder):
    return open_graphs(Job(SimpleNamespace(cuda_graphs=True), folder), open_device("cuda"))


@pytest.mark.gpu
def test_each_call_does_the_work_once_also_beside_other_graphs(tmp_path):
    graphs = graphs_in(tmp_path)
    first, second = Descent(graphs), Descent(graphs)
    for each in (first, second, first):
        each.check()
    assert graphs.enabled and not (tmp_path / MARKER).exists()


@pytest.mark.parametrize(
    "capture, reason", [("fails", "a capture failed: CUDA error"), ("lies", "the eager result")]
)
def test_a_bad_capture_costs_only_the_graphs(simulated_card, tmp_path, capsys, capture, reason):
    simulated_card.configure(capture=capture)
    Descent(graphs_in(tmp_path)).check()
    said = capsys.readouterr().out
    assert said.count("cuda_graphs=False") == 1 and reason in said
    assert simulated_card.total()["replays"] <= 1 and not (tmp_path / MARKER).exists()


def test_work_that_waits_for_the_card_falls_back_and_names_the_first_error(simulated_card):
    reasons, x = [], torch.ones(2, device="cuda")
    graphed = Graphs(True, reasons.append).wrap(lambda: x * x.sum().item())
    assert [graphed().tolist() for _ in range(6)] == [[2, 2]] * 6
    assert len(reasons) == 1 and "a sync" in reasons[0]


def test_a_value_frozen_into_the_graph_is_caught_by_the_second_check(simulated_card):
    reasons, x = [], torch.ones(1, device="cuda")
    graphed = Graphs(True, reasons.append).wrap(lambda: x * factor)
    for factor in range(1, 8):
        assert graphed().item() == factor
    assert reasons == ["a replay did not give the eager result"]


def test_an_old_graph_in_a_cycle_is_not_collected_during_a_capture(simulated_card):
    old, x = Descent(Graphs(True, pytest.fail)), torch.ones(1, device="cuda")
    old.check()
    holder = [old]
    del old

    def work():
        if torch.cuda.is_current_stream_capturing():
            holder.clear()
            if gc.isenabled():  # As any allocation might.
                gc.collect()
        return x + 1

    graphed = Graphs(True, pytest.fail).wrap(work)
    assert [graphed().item() for _ in range(6)] == [2] * 6
    assert gc.isenabled() and simulated_card.faults() == []


def test_after_a_capture_breaks_the_card_the_next_attempt_has_no_graphs(
    simulated_card, tmp_path, capsys
):
    broken = []

    def work():
        if broken or torch.cuda.is_current_stream_capturing():
            broken.append(True)
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return torch.ones(1, device="cuda")

    graphed = graphs_in(tmp_path).wrap(work)
    with pytest.raises(TrainerError, match="illegal memory") as caught:
        for _ in range(4):
            graphed()
    assert caught.value.retry and not graphs_in(tmp_path).enabled
    assert "an earlier attempt ended in a capture" in capsys.readouterr().out

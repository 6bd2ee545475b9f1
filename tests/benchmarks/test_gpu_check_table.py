import re
from pathlib import Path

import pytest
from gpu_check import plan, runner, table
from gpu_check.probe import ROOT, Reading

STEPS = {step.name: step for step in plan.STEPS}


def outcome(name, values, state="done", why="", note=""):
    readings = {key: Reading(key, value, note) for key, value in values.items()}
    return runner.Outcome(STEPS[name], state, 12.0, Path(f"/logs/{name}.log"), readings, why)


def cells(label, *outcomes):
    (line,) = (each for each in table.lines(outcomes) if each.strip().startswith(f"{label}  "))
    return re.split(r"\s{2,}", line.strip())[1:]


@pytest.mark.parametrize(
    ("percent", "shown"),
    [
        (90, ["90%", "90%", "met"]),
        (89.6, ["89%", "90%", "missed"]),
        (0, ["0%", "90%", "missed"]),
        (None, ["–", "90%", "unknown"]),
    ],
)
def test_utilisation_stands_beside_its_aim_and_unknown_is_not_zero(percent, shown):
    run = outcome("sac-run", {"sac-run train": percent, "sac-run evaluate": 95})
    assert cells("SAC: train", run) == shown
    assert any("70 to 88%" in line for line in table.lines([run]))
    assert runner.exit_status([run]) == 0


@pytest.mark.parametrize(
    ("ours", "each", "shown"),
    [
        (10, 100, ["90% fewer", "90% fewer", "met"]),
        (11, 101, ["89% fewer", "90% fewer", "missed"]),
        (150, 100, ["50% more", "90% fewer", "missed"]),
        (0, 0, ["–", "90% fewer", "unknown"]),
        (10, None, ["–", "90% fewer", "unknown"]),
    ],
)
def test_syncs_are_judged_against_a_reading_in_each_batch(ours, each, shown):
    step = outcome("syncs", {"syncs": ours, "syncs each": each})
    assert cells("as it trains", step) == [f"{ours} in 100 batches", *shown]


def test_a_trainer_is_judged_by_its_ratio_to_the_plain_loop():
    step = outcome("sac-speed", {"sac eager": 1500, "sac graphs": 400, "sac plain": 500})
    assert cells("SAC updates", step) == ["1,500 updates/s", "3× plain", "over 1×", "met"]
    assert cells("with cuda_graphs", step) == ["400 updates/s", "0.8× plain", "over 1×", "missed"]
    assert table.lines([step])[-1].endswith("Aims: 1 met, 1 missed.")


def test_an_arena_mode_is_compared_with_batch_unless_it_fell_back():
    steps = (
        outcome("arena-batch", {"arena batch": 20}),
        outcome("arena-cpu", {"arena cpu": 5}),
        outcome("arena-gpu", {"arena gpu": None}, "failed", note="fell back to batch"),
    )
    assert cells("cpu", *steps) == ["5 games/s", "0.25× batch", "no fallback", "met"]
    assert cells("gpu", *steps) == ["–", "–", "no fallback", "FAILED", "fell back to batch"]


@pytest.mark.parametrize("state", ["failed", "timed out"])
def test_a_broken_step_keeps_what_it_measured_and_names_its_log(state):
    step = outcome("sac-speed", {"sac eager": 900, "sac plain": 300}, state, "it broke")
    assert cells("SAC updates", step)[-1] == "met"
    assert cells("with cuda_graphs", step) == ["–", "–", "over 1×", state.upper()]
    assert table.lines([step])[-3:-1] == [
        f"sac-speed {state} after 12 s. it broke",
        "  log: /logs/sac-speed.log",
    ]
    assert runner.exit_status([step]) == 1


def test_only_runs_what_the_chosen_steps_need():
    assert [step.name for step in plan.with_needs(["syncs"])] == ["torch", "syncs"]
    names = [step.name for step in plan.with_needs(["sac-run", "arena-gpu"])]
    assert names == ["torch", "kernels", "arena-gpu", "sac-run"]


def test_the_manual_names_every_step():
    page = (ROOT / "docs" / "gpu.md").read_text()
    assert [name for name in plan.NAMES if f"`{name}`" not in page] == []

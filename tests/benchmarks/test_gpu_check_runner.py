"""The time limits and the clean-up, with steps that only pretend to measure."""

import os
import signal
import sys
import textwrap
import threading

import pytest
from gpu_check import plan, runner
from gpu_check.probe import READINGS_VARIABLE

from azsup.hardware import processes
from tests.driver import until

PROBE = "from gpu_check.probe import Probe; probe = Probe.from_environment()\n"
REPORT = PROBE + "probe.report('speed', 5)\n"
# Its child leaves the session and loses its parent, as a keeper does.
DETACH = """
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    os.setsid()
    if not os.fork():
        signal.pause()
    os._exit(0)
os.wait()
print("detached")
"""
HANG = DETACH + "signal.pause()"


def step(name, source, share=1, **more):
    rows = (plan.Row(plan.BASELINES, "speed", "speed", "/s"),)
    return plan.Step(name, share, (sys.executable, "-c", textwrap.dedent(source)), rows, **more)


def run(folder, *steps, limit_s=120):
    outcomes = runner.run(steps, folder, limit_s, os.environ)
    for each in steps:
        assert processes.carrying(READINGS_VARIABLE, str(folder / f"{each.name}.jsonl")) == []
    return outcomes


def states(outcomes):
    return [each.state for each in outcomes]


def test_the_real_steps_end_within_eight_minutes_and_each_has_its_share():
    shares = [each.share for each in plan.STEPS]
    ends_s = runner.deadlines_s(shares, 480)
    assert ends_s[-1] <= 470
    own_s = [end - start for start, end in zip([0, *ends_s], ends_s, strict=False)]
    assert own_s == pytest.approx(shares)


def test_a_step_may_use_the_time_that_earlier_ones_left(tmp_path):
    source = PROBE + "probe.report('speed', probe.left_s)"
    first, second = run(tmp_path, step("a", source), step("b", source), limit_s=1000)
    assert first.readings["speed"].value < 500 < 900 < second.readings["speed"].value < 1000


def test_a_step_that_hangs_is_ended_with_all_it_started_and_the_rest_go_on(tmp_path):
    hung, after = run(tmp_path, step("a", HANG), step("b", REPORT, share=59))
    assert states([hung, after]) == ["timed out", "done"]
    assert hung.log.read_text() == "detached\n"
    assert hung.seconds < 10
    assert "--only a" in hung.why


def test_a_step_that_ends_well_leaves_nothing_running_either(tmp_path):
    outcomes = run(tmp_path, step("a", REPORT + DETACH))
    assert (states(outcomes), runner.exit_status(outcomes)) == (["done"], 0)


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (REPORT + "raise SystemExit(3)", "exit status 3"),
        (REPORT + "import os; os.kill(os.getpid(), 9)", "Killed"),
        (PROBE + "probe.report('error', None, 'no memory\\nand more')", "no memory"),
        ("pass", "it did not report speed"),
    ],
)
def test_a_failure_is_named_and_the_rest_go_on(tmp_path, source, why):
    outcomes = run(tmp_path, step("a", source), step("b", REPORT))
    assert (states(outcomes), outcomes[0].why) == (["failed", "done"], why)
    assert runner.exit_status(outcomes) == 1


def test_nothing_follows_a_vital_step_that_failed(tmp_path):
    outcomes = run(tmp_path, step("a", "raise SystemExit(1)", vital=True), step("b", REPORT))
    assert states(outcomes) == ["failed", "not run"]


def test_a_reading_that_is_not_finite_is_unknown(tmp_path):
    (outcome,) = run(tmp_path, step("a", PROBE + "probe.report('speed', float('nan'))"))
    assert outcome.readings["speed"].value is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_everything_and_keeps_the_results_so_far(tmp_path, number):
    def interrupt():
        until(lambda: (log := tmp_path / "b.log").exists() and log.read_text())
        os.kill(os.getpid(), number)

    threading.Thread(target=interrupt, daemon=True).start()
    outcomes = run(tmp_path, step("a", REPORT), step("b", HANG), step("c", REPORT))
    assert states(outcomes) == ["done", "interrupted", "not run"]
    assert outcomes[0].readings["speed"].value == 5
    assert runner.exit_status(outcomes) == 130

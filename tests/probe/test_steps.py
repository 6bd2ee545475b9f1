"""The step tracker, in one process under the probe: importing torch is the main cost."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from azsup.keeper.process.environment import for_attempt
from azsup.runs.spec import Spec

LOOPS = Path(__file__).with_name("loops.py")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "output").mkdir()
    environment = for_attempt({"OMP_NUM_THREADS": "1"}, folder, "1-x", Spec("r", 0, []))
    return json.loads(subprocess.check_output([sys.executable, LOOPS], env=environment))


def words(text):
    return textwrap.dedent(text).split()


def test_a_plain_loop_has_its_boundary_when_it_asks_for_the_next_batch(seen):
    assert seen["plain"] == words("""
        batch backward=1 before:1 after:1
        boundary:1 batch backward=1 before:2 after:2
        boundary:2
    """)


def test_a_subclass_that_calls_super_steps_once(seen):
    assert seen["subclass"] == words("backward=1 before:1 after:1")


def test_two_optimisers_share_a_step(seen):
    assert seen["gan"] == words("""
        backward=1 before:1 after:1 backward=1 before:1 after:1
        boundary:1 backward=1 before:2 after:2 backward=1 before:2 after:2
    """)


def test_a_closure_has_made_its_gradients_before_the_update(seen):
    assert seen["closure"] == words("backward=1 before:1 after:1")


def test_a_scalers_factor_is_taken_off_and_its_skipped_step_counts(seen):
    assert seen["scaler"] == words("""
        backward=inf skipped:1
        boundary:1 backward=1 before:2 after:2
    """)


def test_a_step_that_raised_does_not_hide_the_next(seen):
    assert seen["raising"] == words("backward=1 before:1 after:1")


def test_a_restored_optimiser_goes_on_counting(seen):
    assert seen["restored"] == words("backward=1 before:41 after:41")


def test_a_callback_can_change_the_gradients(seen):
    assert seen["changing"][-1] == "weight=1"

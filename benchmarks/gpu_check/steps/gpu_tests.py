"""The tests marked `gpu`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from gpu_check.probe import ROOT, Probe, StepFailed


class Tally(NamedTuple):
    passed: int
    skipped: int
    failed: list[str]


def files() -> list[Path]:
    """Collecting the whole suite would take a tenth of this step's time."""
    paths = sorted(ROOT.glob("tests/**/test_*.py"))
    return [path for path in paths if "pytest.mark.gpu" in path.read_text()]


def run(probe: Probe) -> None:
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if probe.on_cpu else {}
    hidden["SIMCUDA_CARDS"] = "0"  # A pass on the simulated card would say nothing about this one.
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "-v", "-rfEs", "--tb=short"]
        # One hung test leaves half of the time for the others.
        command += [f"--timeout={max(probe.left_s / 2, 1):.0f}", f"--junitxml={results}"]
        command += ["-p", "no:cacheprovider", *map(str, files())]
        code = subprocess.run(command, env=os.environ | hidden).returncode
        if not results.exists():
            raise StepFailed(f"pytest ended with status {code} and no results")
        conclude(probe, code, tally(results))


def tally(results: Path) -> Tally:
    passed, skipped, failed = 0, 0, []
    for case in ElementTree.parse(results).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            failed.append(case.get("name", "?"))
        elif "skipped" in tags:
            skipped += 1
        else:
            passed += 1
    return Tally(passed, skipped, failed)


def conclude(probe: Probe, code: int, found: Tally) -> None:
    if code or found.failed:
        counts = f"{len(found.failed)} failed, {found.passed} passed, {found.skipped} skipped"
        probe.report("tests", None, counts)
        raise StepFailed(
            f"first: {found.failed[0]}" if found.failed else f"pytest's status: {code}"
        )
    if not found.passed:
        probe.report("tests", None, f"all {found.skipped} were skipped")
        if not probe.on_cpu:
            raise StepFailed("no test saw the GPU")
    else:
        probe.report("tests", found.passed, f"{found.skipped} skipped" if found.skipped else "")

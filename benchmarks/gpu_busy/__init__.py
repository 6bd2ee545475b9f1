"""How busy each GPU profile is predicted to keep its card, from a run on the simulated one.

A trainer's module has `work(settings, quick)`, which does a typical stretch of a run. It is
counted by `azsup.phase`, or by `simcuda.phases.phase`. `simcuda.counts.batch(size)` marks each
pass through a network. The phases in the module's `LEFT_OUT` happen once a run, and are not shown.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "cuda"))

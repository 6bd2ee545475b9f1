import sys
from pathlib import Path

# As `scripts/gpu-check` has it: the benchmarks import each other by their bare names.
sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

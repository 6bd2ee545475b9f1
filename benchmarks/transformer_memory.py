"""Peak memory of a run on Multi30k, and on ten times as many pairs.

python benchmarks/transformer_memory.py MULTI30K_FOLDER
"""

import argparse
import tempfile
from pathlib import Path

from transformer_runs import data_settings, traced_run

TIMES = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", default="60s", help="for each run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small = data_settings(options.data) | {"time_budget": options.budget}
        large = dict(small)
        for key in ("train_source", "train_target"):
            large[key] = Path(scratch, key)
            large[key].write_bytes(Path(small[key]).read_bytes() * TIMES)
        peaks = []
        for times, settings in ((1, small), (TIMES, large)):
            samples = traced_run(Path(scratch, f"home-{times}"), "memory", settings, 0.5)
            peaks.append(max(sample.megabytes for sample in samples if sample.phase == "train"))
            overall = max(sample.megabytes for sample in samples)
            print(f"{times:2}× corpus: {peaks[-1]:.0f} MB in training, {overall:.0f} MB at most")
        print(f"training takes {peaks[1] / peaks[0] - 1:+.1%}")


if __name__ == "__main__":
    main()

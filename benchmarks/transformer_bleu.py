"""Ten minutes on Multi30k English to German, from a cold cache: BLEU, and memory over time.

python benchmarks/transformer_bleu.py MULTI30K_FOLDER
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from transformer_runs import azsup, data_settings, traced_run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--home", type=Path, help="a new folder to keep the run in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = (options.home or Path(scratch)).absolute()
        settings = data_settings(options.data) | {"time_budget": options.budget}
        samples = traced_run(home, "multi30k", settings)
        print(azsup(home, "logs", "multi30k"))
        minutes = itertools.groupby(samples, lambda sample: sample.time_s // 60)
        peaks = [f"{max(sample.megabytes for sample in minute):.0f}" for _, minute in minutes]
        print(f"{samples[-1].time_s:.0f} s in all; peak MB in each minute: {' '.join(peaks)}")
        for split in ("val", "test2016"):
            files = (options.data / f"{split}.{language}" for language in ("en", "de"))
            print(f"\n{split}, beam 5\n{azsup(home, 'transformer', 'score', 'multi30k', *files)}")


if __name__ == "__main__":
    main()

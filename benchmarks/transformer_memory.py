"""Peak memory on Multi30k and on ten times as many pairs; then larger models beside the estimate.

python benchmarks/transformer_memory.py MULTI30K_FOLDER
"""

import argparse
import json
import tempfile
from pathlib import Path

from transformer_runs import azsup, data_settings, traced_run

from azsup_trainers.transformer.settings import TransformerSettings

LARGER_MODELS = {
    "3+3 layers, 256 wide": {"d_model": 256, "d_ff": 1024, "optimizer": "adam"},
    "6+6 layers, 512 wide": {
        "encoder_layers": 6,
        "decoder_layers": 6,
        "d_model": 512,
        "heads": 8,
        "d_ff": 2048,
        "optimizer": "adam",
        "batch_size": 512,
    },
}


def measure(home, title, settings):
    """Prints the peaks, and returns that of training."""
    samples = traced_run(home, "memory", settings | {"bleu_sentences": 20}, 0.5)
    training = max(sample.megabytes for sample in samples if sample.phase == "train")
    overall = max(sample.megabytes for sample in samples)
    in_force = json.loads(azsup(home, "status", "memory", "--json"))["settings"]
    estimate = TransformerSettings(**in_force).estimate_memory().host_bytes / 1e6
    print(f"{title:22} {training:8.0f} {overall:9.0f} {estimate:8.0f}", flush=True)
    azsup(home, "rm", "memory")
    return training


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", default="45s", help="for each run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small = data_settings(options.data) | {"time_budget": options.budget}
        large = dict(small)
        for key in ("train_source", "train_target"):
            large[key] = Path(scratch, key)
            large[key].write_bytes(Path(small[key]).read_bytes() * 10)
        print(f"{'peak MB':22} training any phase estimate")
        # Each in a new home, so that both compile their kernels and encode their corpus.
        once = measure(Path(scratch, "once"), "cpu profile", small)
        tenfold = measure(Path(scratch, "tenfold"), "ten times the corpus", large)
        print(f"{'':22} {tenfold / once - 1:+8.1%}")
        for title, settings in LARGER_MODELS.items():
            measure(Path(scratch, "once"), title, small | settings)


if __name__ == "__main__":
    main()

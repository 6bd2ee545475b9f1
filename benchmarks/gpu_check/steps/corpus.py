"""Made-up sentence pairs with the lengths and the vocabulary of real ones.

The trainer's own generated corpus has a few hundred pieces, and on a GPU an epoch of six steps.
"""

import string
from pathlib import Path

import numpy as np
from transformer_runs import data_settings

_WORDS = 40_000
_VALID_PAIRS = 1000
_SHORTEST, _LONGEST = 5, 30


def write(folder: Path, pairs: int, valid_pairs: int = _VALID_PAIRS) -> dict[str, str]:
    """Returns the settings that name the files. A target is its source, word for word, reversed."""
    rng, settings = np.random.default_rng(0), data_settings(folder)
    source_words, target_words = _words(rng), _words(rng)
    zipf = 1 / np.arange(1, _WORDS + 1)
    for split, count in (("train", pairs), ("valid", valid_pairs)):
        ends = rng.integers(_SHORTEST, _LONGEST + 1, count).cumsum()
        sentences = np.split(rng.choice(_WORDS, ends[-1], p=zipf / zipf.sum()), ends[:-1])
        for side, words, way in (("source", source_words, 1), ("target", target_words, -1)):
            lines = (" ".join(words[sentence[::way]]) + "\n" for sentence in sentences)
            Path(settings[f"{split}_{side}"]).write_text("".join(lines))
    return settings


def _words(rng: np.random.Generator) -> np.ndarray:
    letters = np.array(list(string.ascii_lowercase))[rng.integers(26, size=(_WORDS, 7))].tolist()
    lengths = rng.integers(3, 8, _WORDS)
    words = ["".join(row[:length]) for row, length in zip(letters, lengths, strict=True)]
    return np.array(words, dtype=object)

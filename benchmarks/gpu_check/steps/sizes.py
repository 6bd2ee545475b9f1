"""The settings that steps use: the profile's, or on the CPU tiny ones."""

from typing import Any

from gpu_check.probe import Probe

_TINY: dict[str, dict[str, Any]] = {
    "alphazero": {
        "filters": 16,
        "blocks": 1,
        "games": 40,
        "games_between_arenas": 0,
        "simulations": 8,
        "batch_size": 64,
        "epochs": 8,
        "arena_games": 20,
        "arena_simulations": 8,
        "threads": 1,
        "workers": 1,
    },
    "transformer": {
        "encoder_layers": 1,
        "decoder_layers": 1,
        "d_model": 32,
        "heads": 2,
        "d_ff": 64,
        "bleu_sentences": 200,
        "threads": 1,
    },
    "sac": {"hidden": 32, "batch_size": 32, "buffer_size": 10_000, "workers": 0},
}


def changes(probe: Probe, trainer: str) -> dict[str, Any]:
    """To the profile."""
    values: dict[str, Any] = {"device": probe.device}
    if trainer == "alphazero":
        values["network"] = "resnet"  # The GPU profiles' own, and the one that graphs can capture.
    return values | (_TINY[trainer] if probe.on_cpu else {})

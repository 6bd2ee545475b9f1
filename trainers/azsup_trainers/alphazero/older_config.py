"""Hydra-style YAML files, as ironhxs/DotsAndBoxes_AlphaZero writes them."""

from pathlib import Path
from typing import Any

from azsup.trainer import UserError, read_document

_GROUPS = ("game", "model", "trainer")
# Where a file has several names for one setting, the first here wins.
_OLDER_NAMES = {
    "rows": "num_rows",
    "cols": "num_cols",
    "filters": "num_filters",
    "blocks": "num_blocks num_residual_blocks num_res_blocks",
    "iterations": "num_iterations",
    "games": "num_self_play_games num_episodes",
    "simulations": "num_simulations",
    "epochs": "train_epochs",
    "learning_rate": "lr",
    "grad_clip": "max_grad_norm",
    "replay_size": "replay_buffer_size",
    "workers": "num_parallel_workers num_parallel_games",
    "arena_games": "arena_compare",
    "arena_simulations": "arena_mcts_simulations",
    "promote_at": "update_threshold arena_threshold",
}
_ARENA_MODES = {
    "serial": "batch",
    "gpu_thread": "batch",
    "multiprocess": "cpu",
    "gpu_parallel": "gpu",
    "gpu_multiprocess": "gpu",
}
_SWITCHES = {"cuda": ("device", "cpu"), "use_amp": ("precision", "fp32")}  # Their value if false.
_WITHOUT_A_MEANING = """
    action_size activation arena_num_workers attention_dropout augment_data checkname
    checkpoint_interval continue_on_capture conv_kernel_size cpuct dirichlet_alpha
    dirichlet_epsilon distributed dropout eval_interval gpu_ids hydra keep_checkpoint_max
    kernel_size log_interval lr_decay_gamma lr_decay_steps lr_scheduler max_game_length
    mcts_batch_size min_delta min_replay_size mlp_dropout mlp_ratio mode momentum name nesterov
    num_heads num_input_channels optimizer parallel_mode patience policy_fc_size policy_filters
    policy_loss_weight prioritized_replay resume resume_file save_best_only save_game_records
    save_to temp_threshold temperature_threshold tensorboard use_batch_norm use_gpu_inference
    use_layer_norm use_multiprocess use_parallel use_positional_encoding value_fc_size
    value_filters value_loss_weight visualize weight_init world_size
"""
_IGNORED = frozenset(_WITHOUT_A_MEANING.split())
_SETTING_OF = {name: key for key, names in _OLDER_NAMES.items() for name in names.split()}
_OLDER_KEYS = {*_SETTING_OF, *_IGNORED, *_SWITCHES, *_GROUPS, "defaults"}


def convert_config(content: dict[str, Any], path: Path) -> tuple[dict[str, Any], list[str]]:
    """(settings, keys that were ignored). A key that nobody knows is left for azsup to refuse."""
    settings: dict[str, Any] = {}
    ignored: list[str] = []
    for prefix, values in _layers(dict(content), path):
        converted, unused = _convert(values)
        settings |= converted
        ignored += [prefix + key for key in unused]
    # Those files meant convolutions, whatever the profile has.
    if content.keys() & _OLDER_KEYS and settings.keys() & {"filters", "blocks"}:
        settings.setdefault("network", "resnet")
    return settings, list(dict.fromkeys(ignored))


def _layers(top: dict[str, Any], path: Path) -> list[tuple[str, dict[str, Any]]]:
    """(prefix, values), weakest first: group files, then groups written in place, then the top."""
    defaults = top.pop("defaults", None) or []
    if not isinstance(defaults, list):
        raise UserError(f'{path}: "defaults" should be a list, with items like "game: NAME"')
    layers = []
    for item in defaults:
        if item == "_self_":
            continue
        if not isinstance(item, dict):
            raise UserError(f'{path}: cannot follow "{item}" in defaults. Write it as GROUP: NAME')
        for group, name in item.items():
            if name is not None and "hydra/" not in str(group):
                stem = str(name).removesuffix(".yaml")
                values = read_document(path.parent / str(group) / f"{stem}.yaml")
                layers.append((f"{group}.", values))
    for group in _GROUPS:
        values = top.pop(group, None) or {}
        if not isinstance(values, dict):
            raise UserError(f'{path}: "{group}" should be a section. Name its file in "defaults"')
        layers.append((f"{group}.", values))
    return [*layers, ("", top)]


def _convert(given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    values = {str(key).strip().lower(): value for key, value in given.items()}
    settings = {key: value for key, value in values.items() if key not in _OLDER_KEYS}
    ignored = [key for key in values if key in _IGNORED]
    for name, key in _SETTING_OF.items():
        if name in values and key in settings:
            ignored.append(name)
        elif name in values:
            settings[key] = values[name]
    if values.keys() & _OLDER_NAMES["promote_at"].split():  # There, it was the whole gate.
        settings.setdefault("promote_confidence", 0)
    for name, (key, when_off) in _SWITCHES.items():
        if str(values.get(name)).lower() in ("false", "no", "off", "0"):
            settings.setdefault(key, when_off)
        elif name in values:
            ignored.append(name)
    if mode := _ARENA_MODES.get(str(settings.get("arena_mode")).strip().lower()):
        settings["arena_mode"] = mode
    return settings, ignored

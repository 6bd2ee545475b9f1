"""The functions that write checkpoints, in libraries where the probe hooks nothing else."""

from __future__ import annotations

import os
from typing import Any

from .. import saves


def attach(library: Any) -> None:
    name = library.__name__
    if name == "torch":
        saves.watch(library, "save", lambda obj, f, *args, **kwargs: f)
    elif name == "torch.distributed.checkpoint":
        saves.watch(library, "save", _distributed, every_rank=True)
    elif name == "accelerate.accelerator":
        saves.watch(library.Accelerator, "save_state", _accelerate, every_rank=True)
    else:
        saves.watch(library, "save_file", _safetensors)


def _distributed(state_dict: object, **options: Any) -> Any:
    return options.get("checkpoint_id") or getattr(options.get("storage_writer"), "path", None)


def _accelerate(accelerator: Any, output_dir: Any = None, *args: Any, **kwargs: Any) -> Any:
    if not accelerator.project_configuration.automatic_checkpoint_naming:
        return output_dir
    name = f"checkpoint_{accelerator.save_iteration - 1}"
    return os.path.join(accelerator.project_dir, "checkpoints", name)


def _safetensors(*args: Any, **kwargs: Any) -> Any:
    return kwargs["filename"] if "filename" in kwargs else args[1]

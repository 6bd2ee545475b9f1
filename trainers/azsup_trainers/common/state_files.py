"""Nested training state as one safetensors file: tensors beside JSON, and no pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file


def write_tree(path: Path, tree: Any) -> None:
    """Save dicts, lists and tuples of tensors, arrays, bytes and JSON values."""
    tensors: dict[str, torch.Tensor] = {}
    storages: set[int] = set()

    def store(tensor: torch.Tensor, name: str) -> str:
        tensor = tensor.detach().cpu().contiguous()
        # safetensors refuses shared memory, as in tied weights or views of one buffer.
        if (storage := tensor.untyped_storage().data_ptr()) in storages:
            tensor = tensor.clone()
        storages.add(storage)
        while name in tensors:
            name += "'"
        tensors[name] = tensor
        return name

    def pack(value: Any, name: str) -> Any:
        prefix = f"{name}." if name else ""
        if isinstance(value, torch.Tensor):
            return {"tensor": store(value, name)}
        if isinstance(value, np.ndarray):
            return {
                "array": store(torch.from_numpy(np.require(value, requirements=["C", "W"])), name)
            }
        if isinstance(value, bytes):
            return {"bytes": store(torch.from_numpy(np.frombuffer(value, np.uint8).copy()), name)}
        if isinstance(value, dict):
            return {"dict": [[key, pack(item, f"{prefix}{key}")] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [pack(item, f"{prefix}{index}") for index, item in enumerate(value)]
            return {"tuple" if isinstance(value, tuple) else "list": items}
        return value.item() if isinstance(value, np.generic) else value

    save_file(tensors, path, {"tree": json.dumps(pack(tree, ""))})


def read_tree(path: Path) -> Any:
    """What `write_tree` saved, on the CPU."""
    with safe_open(path, "pt") as file:

        def unpack(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            ((kind, content),) = value.items()
            if kind == "dict":
                return {key: unpack(item) for key, item in content}
            if kind in ("list", "tuple"):
                return (tuple if kind == "tuple" else list)(map(unpack, content))
            # A copy, so that nothing keeps a pruned checkpoint's file mapped.
            tensor = file.get_tensor(content).clone()
            if kind == "tensor":
                return tensor
            return tensor.numpy() if kind == "array" else tensor.numpy().tobytes()

        return unpack(json.loads(file.metadata()["tree"]))


def host_copy(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike `cpu()`, always a copy, which training does not go on changing."""
    return tensor.to("cpu", copy=True)


def all_finite(tree: Any) -> bool:
    if isinstance(tree, torch.Tensor):
        return not tree.is_floating_point() or bool(tree.isfinite().all())
    if isinstance(tree, dict):
        return all(map(all_finite, tree.values()))
    return not isinstance(tree, list | tuple) or all(map(all_finite, tree))

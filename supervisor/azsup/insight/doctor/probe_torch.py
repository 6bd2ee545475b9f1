"""Probes of torch: `python -m azsup.insight.doctor.probe_torch NAME` prints JSON.

Only ever run as a child, never imported: the supervisor's own process stays free of torch.
"""

import importlib
import json
import multiprocessing
import sys
import warnings
from multiprocessing.connection import Connection
from typing import Any


def build() -> dict[str, Any]:
    torch = importlib.import_module("torch")
    cuda = torch.version.cuda
    return {
        "version": str(torch.__version__),
        "cuda": cuda,
        "architectures": torch.cuda.get_arch_list() if cuda else [],
    }


def worker() -> dict[str, Any]:
    """Start CUDA where a DataLoader's or a trainer's worker would."""
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(writer,))
    process.start()
    writer.close()
    facts: dict[str, Any] = {"step": "spawn"}
    try:
        while True:
            facts |= reader.recv()
    except EOFError:
        process.join()
    if facts["step"] is not None and "failure" not in facts:
        facts["failure"] = f"the worker died with status {process.exitcode}"
    return facts


def _work(pipe: Connection) -> None:
    """Each step is named before it is taken, since it may crash the process."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            pipe.send({"step": "import"})
            torch = importlib.import_module("torch")
            count = torch.cuda.device_count()
            for index in range(max(1, count)):
                device = f"cuda:{index}"
                pipe.send({"step": "CUDA", "device": device})
                square = torch.ones(8, 8, device=device)
                (square @ square).sum().item()
                pipe.send({"step": "cuDNN"})
                image = torch.ones(2, 4, 8, 8, device=device, requires_grad=True)
                torch.nn.functional.conv2d(image, image[:, :, :3, :3]).sum().backward()
                image.grad.sum().item()
            pipe.send({"step": None, "devices": count, "cudnn": torch.backends.cudnn.version()})
        except Exception as error:
            # Why CUDA did not start is often only in a warning.
            said = [str(error), *(str(each.message) for each in caught if "CUDA" in str(each))]
            pipe.send({"failure": "; ".join(text.strip().partition("\n")[0] for text in said)})


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))

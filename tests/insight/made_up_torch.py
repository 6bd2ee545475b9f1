"""As much of a CUDA build of torch as the doctor's probes touch. MADE_UP_FAULT breaks it."""

import multiprocessing
import os
import signal
import time
from types import SimpleNamespace as Namespace

FAULT = os.environ.get("MADE_UP_FAULT")
__version__ = "2.13.0+cu130"


class Tensor:
    def _same(self, *arguments):
        return self

    __matmul__ = __getitem__ = sum = item = backward = _same
    grad = property(_same)


def ones(*shape, **options):
    assert multiprocessing.get_start_method() == "spawn" and multiprocessing.parent_process()
    if FAULT == "hang":
        time.sleep(600)
    return Tensor()


def _conv2d(image, weights):
    if FAULT == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if FAULT == "cudnn":
        raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED\nmore lines")
    return image


version = Namespace(cuda="13.0")
cuda = Namespace(device_count=lambda: 1, get_arch_list=lambda: ["sm_75", "sm_86"])
nn = Namespace(functional=Namespace(conv2d=_conv2d))
backends = Namespace(cudnn=Namespace(version=lambda: 91300))

import pytest

from azsup.trainer import Job, Settings
from azsup_trainers.common.micro_batch import MicroBatch


def fitting_size(message):
    def accumulate(size):
        if size > 20:
            raise RuntimeError(message)
        return size

    return MicroBatch(Job(Settings(), None), "micro_batch", 64).run(accumulate)


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUDA error: out of memory",
        "HIP error: out of memory",
        "DefaultCPUAllocator: can't allocate memory",
    ],
)
def test_it_halves_whoever_ran_out_of_memory(message):
    assert fitting_size(message) == 16


def test_other_errors_pass():
    with pytest.raises(RuntimeError, match="EXECUTION_FAILED"):
        fitting_size("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")

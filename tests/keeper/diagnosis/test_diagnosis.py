import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.keeper.diagnosis.diagnose import Death, diagnose


def traceback(*raised):
    return [
        "Traceback (most recent call last):",
        '  File "t.py", line 1, in <module>',
        "    step()",
        *raised,
    ]


OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total"
WORDINGS = [
    (OOM, "gpu_oom", True),
    (
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`",
        "gpu_oom",
        True,
    ),
    ("RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", "cuda_init", True),
    ("AssertionError: Torch not compiled with CUDA enabled", "cuda_init", False),
    (
        "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
        "cuda_init",
        False,
    ),
    ("RuntimeError: Cannot re-initialize CUDA in forked subprocess.", "cuda_init", False),
    ("torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered", "gpu_lost", True),
    (
        "RuntimeError: DataLoader worker (pid 12) is killed by signal: Bus error. It is",
        "shm",
        False,
    ),
    (
        "RuntimeError: unable to write to file </torch_1_2_0>: No space left on device (28)",
        "shm",
        False,
    ),
    ("RuntimeError: DataLoader worker (pid(s) 12, 13) exited unexpectedly", "signal", True),
    ("OSError: [Errno 28] No space left on device", "disk_full", False),
    (
        "RuntimeError: [enforce fail at inline_container.cc:672] . unexpected pos 64 vs 0",
        "disk_full",
        False,
    ),
    ("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to", "host_oom", True),
    ("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 7.28 TiB", "host_oom", True),
    (
        "RuntimeError: Function 'MulBackward0' returned nan values in its 0th output.",
        "non_finite",
        False,
    ),
    ("torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77", "exception", True),
    ("ModuleNotFoundError: No module named 'timm'", "exception", False),
    ("KeyError: 'label'", "exception", True),
]


@pytest.mark.parametrize(("line", "kind", "retryable"), WORDINGS)
def test_real_wordings_are_recognised(line, kind, retryable):
    cause = diagnose(Death(1, ["step 1", *traceback(line)]))
    assert (cause.kind, cause.retryable) == (kind, retryable)
    assert line in cause.evidence and cause.fix


@pytest.mark.parametrize(
    ("status", "ending", "kind"),
    [
        (1, traceback("KeyError: 3"), "exception"),
        (3, ["bye"], "exit"),
        (-9, [], "signal"),
        (-11, [], "signal"),
    ],
)
def test_an_error_that_the_run_got_over_is_not_its_cause(status, ending, kind):
    lines = [*traceback(OOM), "step 2 loss=0.4", "step 3 loss=0.3", *ending]
    assert diagnose(Death(status, lines)).kind == kind
    assert diagnose(Death(0, lines)) is None


def test_what_is_printed_on_the_way_out_does_not_hide_the_cause():
    noise = ["Exception ignored in: <function __del__>", *traceback("AssertionError: child")]
    lines = [*traceback(OOM), *noise, "wandb: epoch 3", "wandb: loss 0.31"]
    assert diagnose(Death(1, lines)).kind == "gpu_oom"
    assert diagnose(Death(1, traceback("KeyError: 3"), non_finite="inf")).kind == "exception"


def test_source_code_in_a_traceback_is_not_evidence():
    lines = traceback("    except torch.OutOfMemoryError:", "KeyError: 3")
    assert diagnose(Death(1, lines)).message == "KeyError: 3"


def test_torchrun_is_seen_through_to_the_rank_that_failed():
    summary = ["torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", "=" * 60]
    for raised, kind in ((OOM, "gpu_oom"), ("KeyError: 3", "exception")):
        lines = [f"[rank1]: {line}" for line in traceback(raised)] + traceback(*summary)
        cause = diagnose(Death(1, lines))
        assert cause.kind == kind and raised in cause.evidence


def test_a_collective_timeout_that_aborts_is_a_stall():
    lines = [
        "terminate called after throwing an instance of 'c10::DistBackendError'",
        "  what():  [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)",
        *[f"frame #{n}: <unknown function> + 0x1" for n in range(12)],
    ]
    assert diagnose(Death(-6, lines)).kind == "stall"


@pytest.mark.parametrize("status", [-9, 137])
def test_sigkill_is_out_of_memory_only_if_the_kernel_says_so(status):
    assert diagnose(Death(status, [], oom_killed=True)).kind == "host_oom"
    assert diagnose(Death(status, [])).kind == "signal"


@given(
    st.integers(-64, 255).filter(bool),
    st.lists(st.sampled_from([*traceback(OOM), "", " "]) | st.text()),
)
def test_every_failure_gets_a_cause(status, lines):
    assert diagnose(Death(status, lines)).message

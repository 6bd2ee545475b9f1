"""The known ways to fail: how each reads, and what follows. A new one is one more entry here.

`docs/causes.md` is made from this table.
"""

import re
from dataclasses import dataclass

from azsup.runs.snapshot import Cause


@dataclass(frozen=True)
class Known:
    kind: str
    message: str  # {line} is the line that showed it.
    fix: str
    wording: str | None = None  # Looked for in the attempt's last words.
    retryable: bool = False
    lowers: bool = False  # The retry halves the settings that are marked lowerable.
    summary: str | None = None  # For the docs, where the message says too little.

    def matches(self, line: str) -> bool:
        return self.wording is not None and re.search(self.wording, line) is not None

    def cause(self, evidence: list[str], line: str = "") -> Cause:
        message = self.message.replace("{line}", line.strip()[:300])
        return Cause(self.kind, message, self.fix, evidence, self.retryable)


# The first that matches wins, so the particular stand before the general.
# An entry has a name if other code refers to it.
KNOWN = (
    Known(
        "shm",
        "shared memory (/dev/shm) ran out",
        "Give the container more (docker run --shm-size=8g), or use fewer DataLoader workers",
        r"insufficient shared memory|out of shared memory|unable to write to file </torch_"
        r"|unable to allocate shared memory|Error while (creating|attaching to) shared memory"
        r"|DataLoader worker \(pid \d+\) is killed by signal: Bus error",
    ),
    DISK_FULL := Known(
        "disk_full",
        "the disk is full",
        "Free some space (azsup status shows each run's size, azsup rm removes one), then resume",
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing file"
        r"|inline_container\.cc:\d+\] \. unexpected pos",
    ),
    Known(
        "gpu_oom",
        "the GPU ran out of memory",
        "Lower the batch size, or free the GPU: the dashboard's GPU pane shows who holds it",
        r"CUDA out of memory|CUDA error: out of memory|torch\.(cuda\.)?OutOfMemoryError"
        r"|CU(BLAS|DNN)_STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY"
        r"|Cuda failure \d* ?'out of memory'"
        r"|RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor",
        retryable=True,
        lowers=True,
    ),
    Known(
        "gpu_lost",
        "the GPU failed or left the bus: {line}",
        "Look at nvidia-smi, and at dmesg for an Xid line; the machine may need a reboot",
        r"GPU is lost|fallen off the bus|uncorrectable (ECC|NVLink) error"
        r"|CUDA error: (unspecified launch failure|unknown error|the launch timed out)"
        r"|Unable to determine the device handle for GPU",
        retryable=True,
    ),
    Known(
        "cuda_init",
        "the GPU could not be opened: {line}",
        "Most often its memory is full or another process has it: look at nvidia-smi",
        r"CU(DNN|BLAS)_STATUS_NOT_INITIALIZED|CUDA-capable device.* busy or unavailable",
        retryable=True,
    ),
    Known(
        "cuda_init",
        "CUDA was used in a forked process",
        'Start workers with multiprocessing\'s "spawn" method, or keep CUDA out of them',
        r"Cannot re-initialize CUDA in forked subprocess",
    ),
    Known(
        "cuda_init",
        "CUDA cannot start: {line}",
        "Check that nvidia-smi works, that torch is a CUDA build that this driver and card "
        "support, and CUDA_VISIBLE_DEVICES. After a driver update, reboot",
        r"Torch not compiled with CUDA enabled|Found no NVIDIA driver|No CUDA GPUs are available"
        r"|NVIDIA driver on your system is too old|CUDA driver version is insufficient"
        r"|no kernel image is available|Driver/library version mismatch|CUDA unknown error"
        r"|CUDA driver initialization failed|CUDA error: (initialization error|invalid device ord)"
        r"|no CUDA-capable device|Unexpected error from cudaGetDeviceCount"
        r"|lib(cuda|cudnn|cudart|cublas)\w*\.so[.\d]*: cannot open"
        r"|ProcessGroupNCCL .* no GPUs found",
    ),
    HOST_OOM := Known(
        "host_oom",
        "the machine, or this run's share of it, ran out of memory",
        "Use fewer workers or a smaller batch or buffer, or free memory: "
        "see the dashboard's CPU pane",
        r"(?<!OutOf)MemoryError\b|DefaultCPUAllocator: (can't allocate|not enough) memory"
        r"|std::bad_alloc|\[Errno 12\] Cannot allocate memory"
        r"|[Oo]ut of memory: Kill(ed)? process|oom[-_]kill",
        retryable=True,
        lowers=True,
    ),
    NON_FINITE := Known(
        "non_finite",
        "training diverged: {line}",
        "Lower the learning rate, clip gradients, or use bf16 or fp32 instead of fp16",
        r"returned nan values in its|gradients from `parameters` is non-finite|FloatingPointError"
        r"|contains either `inf`, `nan`|(?i:loss\W+(is|became|went|was)\W+(nan|inf|not finite)\b)"
        r"|(?i:\b(nan|non-finite) (loss|detected))",
    ),
    Known(
        "exception",
        "a GPU kernel was given a bad value: {line}",
        "Usually a label or index is out of range. CUDA_LAUNCH_BLOCKING=1 shows the true line",
        r"device-side assert triggered|an illegal memory access was encountered",
        retryable=True,
    ),
    Known(
        "exception",
        "it asked for input, but a run has no keyboard: its standard input is empty",
        "Give the answer as an option, a variable or a file (for a login, log in beforehand)",
        r"EOFError: EOF when reading a line|api_key not configured \(no-tty\)|^bdb\.BdbQuit"
        r"|a terminal is required|/dev/tty.*No such device or address|GetPassWarning",
    ),
    Known(
        "exception",
        "{line}",
        "Starting again would not help: mend the script or its environment, then resume",
        r"^(SyntaxError|IndentationError|TabError|ModuleNotFoundError|ImportError|NameError)\b",
        summary="a syntax, import or name error",
    ),
    Known(
        "exit",
        "it was started wrongly: {line}",
        "Correct the command, and run it again",
        r"^\S+: error: (unrecognized arguments|the following arguments|argument |ambiguous)"
        r"|: can't open file '|: No module named |: command not found$|^Error: No such option",
    ),
    Known(
        "stall",
        "the ranks waited for each other too long: {line}",
        "One rank hung or took another path. TORCH_DISTRIBUTED_DEBUG=DETAIL shows which",
        r"Watchdog caught collective operation timeout|Timed out waiting \d+ms for (send|recv)",
        retryable=True,
    ),
    Known(
        "exception",
        "the ranks could not communicate: {line}",
        "Look above it for a rank that failed first. NCCL_DEBUG=INFO tells more",
        r"NCCL error|nccl(System|Internal|Remote|UnhandledCuda)Error|NCCL communicator was aborted",
        retryable=True,
    ),
    Known(
        "signal",
        "a DataLoader worker died: {line}",
        "Run once with num_workers=0 to see the error itself",
        r"DataLoader worker \(pid.*\) (is killed by signal|exited unexpectedly)",
        retryable=True,
    ),
    # These are told by how the process ended, or by the keeper.
    UNCAUGHT := Known(
        "exception",
        "{line}",
        "The traceback is in the log. Mend it, then resume",
        retryable=True,
        summary="any other uncaught Python error",
    ),
    BAD_USAGE := Known(
        "exit",
        "it exited with status {line}",
        "See the end of the log",
        summary="exit status 2, 126 or 127: bad usage, or nothing to run",
    ),
    EXITED := Known(
        "exit",
        "it exited with status {line}",
        "See the end of the log",
        retryable=True,
        summary="any other exit status but 0",
    ),
    NOT_STARTED := Known(
        "exit",
        "the command could not be started: {line}",
        "Check that the folder and the program exist, and that a script begins with a #! line",
    ),
    CRASHED := Known(
        "signal",
        "it was killed by {line}",
        "Native code crashed. PYTHONFAULTHANDLER=1 shows the Python line that called it",
        retryable=True,
        summary="SIGSEGV, SIGABRT, SIGBUS, SIGILL or SIGFPE",
    ),
    KILLED := Known(
        "signal",
        "it was killed by {line}",
        "Something outside azsup sent it: another user, a scheduler or a memory watchdog",
        retryable=True,
        summary="any other signal",
    ),
    SHIM_KILLED := Known(
        "signal",
        "the attempt's shim was killed, so its processes were ended",
        "Find what killed it: an administrator, or the kernel when memory is short (see dmesg)",
        retryable=True,
    ),
    STALL := Known(
        "stall",
        "it hung: {line}",
        "The stacks show where. If it was only slow, allow it longer",
        retryable=True,
    ),
    TIMEOUT := Known(
        "timeout",
        "it reached its time limit of {line}",
        "Resume it with a longer --timeout",
        summary="it reached its --timeout",
    ),
    LOST := Known(
        "lost",
        "{line}",
        "Resume it. If logging out ends your processes, run: loginctl enable-linger",
        summary="every process vanished",
    ),
)


def lowers_settings(kind: str) -> bool:
    return any(known.lowers for known in KNOWN if known.kind == kind)


def usual_fix(kind: str) -> str | None:
    """For a trainer that names a kind of cause and no fix. An exception could be anything."""
    worded = (known for known in KNOWN if known.wording and known.kind != "exception")
    return next((known.fix for known in worded if known.kind == kind), None)

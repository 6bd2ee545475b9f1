"""Crash reports in the shapes that frameworks and launchers print, with answers that are
model-labelled."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.keeper.diagnosis.diagnose import Death, diagnose

CRASHES = sorted((Path(__file__).parent / "crashes").glob("*.log"))
STEPS = ["step 10 loss=2.9", "step 20 loss=2.8"]
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
BAD = "ValueError: label 12 is out of range"
PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:537] Connection closed by peer [127.0.0.1]:4012"
DURING = "During handling of the above exception, another exception occurred:"
WATCHDOG = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4) ran for 6"


def traceback(*raised, file="fit.py", prefix=""):
    frames = [f'  File "{file}", line 8, in <module>', "    main()", "    ~~~~^^"]
    return [prefix + line for line in ("Traceback (most recent call last):", *frames, *raised)]


def torchrun(*exits, ended=()):
    """Its report of (rank, status) pairs, the root cause last."""
    stamp = "0309 10:20:01.100000 4100 torch/distributed/elastic/multiprocessing/api.py:897]"
    lines = [f"W{stamp} Sending process {4101 + rank} closing signal SIGTERM" for rank in ended]
    lines += traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:")
    for rank, status in exits:
        lines += ["[0]:", "  time      : 2025-03-09_10:20:01"]
        lines += [f"  rank      : {rank} (local_rank: {rank % 8})"]
        lines += [f"  exitcode  : {status} (pid: {4101 + rank})", "  error_file: <N/A>"]
    return lines


def cause_of(status, *lines, **facts):
    return diagnose(Death(status, [*STEPS, *lines], **facts))


@pytest.mark.parametrize("log", CRASHES, ids=lambda log: log.stem)
def test_a_reported_crash_gets_its_kind_advice_and_retry(log):
    want = json.loads(log.with_suffix(".expected.json").read_text())
    cause = diagnose(Death(want["exit"], log.read_text().expandtabs().splitlines()))
    assert (cause.kind, cause.retryable) == (want["kind"], want["retry"]), cause
    assert want["mentions"] in f"{cause.message} {cause.fix}"
    assert want.get("advises", "") in cause.fix and cause.evidence


XLA = "jaxlib.xla_extension.XlaRuntimeError: "
GRAPH = [
    "tensorflow.python.framework.errors_impl.UnknownError: Graph execution error:",
    "",
    "Detected at node net/dense/MatMul defined at (most recent call last):",
    '  File "fit.py", line 3, in <module>',
    "",
    '  File "keras/trainer.py", line 9, in fit',
    "",
]
ADVICE = [
    (
        [f"{XLA}RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes."],
        "gpu_oom",
        "XLA_",
    ),
    ([f"{XLA}INTERNAL: Failed to allocate 986 bytes for new constant"], "gpu_oom", "JAX"),
    ([f"{XLA}FAILED_PRECONDITION: DNN library initialization failed."], "cuda_init", "cuDNN"),
    (["RuntimeError: Unable to initialize backend 'cuda': no devices"], "cuda_init", "jax[cuda12]"),
    ([*GRAPH, "failed to allocate memory", "   [[{{node net}}]]"], "gpu_oom", "TF_FORCE_GPU"),
    ([*GRAPH, "  (0) UNKNOWN: Failed to get convolution algorithm."], "cuda_init", "cuDNN"),
    ([*GRAPH, "loss is bad : Tensor had NaN values"], "non_finite", "learning rate"),
    (["torch.AcceleratorError: HIP error: invalid device function"], "cuda_init", "gfx"),
    (["torch.AcceleratorError: CUDA error: out of memory"], "gpu_oom", "free the GPU"),
    (["ray.exceptions.ActorDiedError: The actor died unexpectedly"], "exception", "/tmp/ray"),
    (["ray.exceptions.ObjectStoreFullError: Failed to put object"], "host_oom", "object_store"),
    (["RuntimeError: Error building extension 'fused_adam'"], "exception", "ds_report"),
    (["AssertionError: Check batch related parameters. 8 != 2 * 1 * 2"], "exception", "ranks"),
    (["SafetensorError: Error while deserializing header: HeaderTooLarge"], "exception", "earlier"),
    (["OSError: [Errno 24] Too many open files: 'a.png'"], "exception", "ulimit"),
    (["OSError: [Errno 98] Address already in use"], "exception", "MASTER_PORT"),
    (["bdb.BdbQuit"], "exception", "PYTHONBREAKPOINT=0"),
    (
        [
            "ValueError: Expected loc to be Real(), but found invalid values:",
            "tensor([[nan, nan]])",
        ],
        "non_finite",
        "learning rate",
    ),
]


@pytest.mark.parametrize(("raised", "kind", "advice"), ADVICE)
def test_a_known_error_gets_its_own_advice(raised, kind, advice):
    cause = cause_of(1, *traceback(*raised))
    assert cause.kind == kind and advice in cause.fix


def test_an_empty_file_is_a_damaged_checkpoint_only_where_one_was_being_read():
    error = "EOFError: Ran out of input"
    assert "checkpoint" in cause_of(1, *traceback(error, file="torch/serialization.py")).fix
    assert "checkpoint" not in cause_of(1, *traceback(error, file="multiprocessing/spawn.py")).fix


@pytest.mark.parametrize(
    ("prefix", "named"),
    [
        ("[rank{}]: ", "rank 1: "),
        ("[default{0}]:[rank{0}]: ", "rank 1: "),
        ("[default{}]:", "rank 1: "),
        (" {}: ", "rank 1: "),
        ("[1,{}]<stderr>:", "rank 1: "),
        ("box-{0}: [rank{0}]: ", "rank 1: "),
        ("(Worker pid=410{}) ", ""),
        ("ERROR 03-09 10:20:0{} [core.py:12] ", ""),
        ("", ""),
    ],
)
@pytest.mark.parametrize("order", ["first", "last", "interleaved"])
def test_a_peer_that_lost_the_failed_rank_is_not_the_cause(prefix, named, order):
    own, peer = traceback(BAD, prefix=prefix.format(1)), traceback(PEER, prefix=prefix.format(0))
    mixed = [line for pair in zip(own, peer, strict=True) for line in pair]
    lines = {"first": own + peer, "last": peer + own, "interleaved": mixed}[order]
    assert cause_of(1, *lines).message == named + BAD


SIGNALS = [
    (1, torchrun((9, -11)), "rank 9 was killed by SIGSEGV"),
    (
        1,
        [*traceback(PEER, prefix="[rank0]: "), *torchrun((1, -9), (0, 1))],
        "rank 1 was killed by SIGKILL",
    ),
    (1, [*traceback(PEER), *torchrun((0, -9), (1, -7), ended=[0])], "rank 1 was killed by SIGBUS"),
    (
        1,
        [f"[rank0]:[E309 x.cpp:6] {WATCHDOG}", *torchrun((1, -9), (0, -6))],
        "rank 1 was killed by SIGKILL",
    ),
    (1, torchrun((0, -15), (1, 3), ended=[0]), "rank 1 exited with status 3"),
    (1, [*traceback(PEER, prefix="[rank0]: "), *torchrun((1, 3))], "rank 1 exited with status 3"),
    (
        1,
        traceback("CalledProcessError: Command 'fit' died with <Signals.SIGSEGV: 11>."),
        "it was killed by SIGSEGV",
    ),
    (
        1,
        traceback("ProcessExitedException: process 2 terminated with signal SIGKILL"),
        "rank 2 was killed by SIGKILL",
    ),
    (1, traceback("api.SignalException: Process 4100 got signal: 1"), "it was killed by SIGHUP"),
    (
        -9,
        ["[rank: 1] Child process with PID 4102 terminated with code -11."],
        "rank 1 was killed by SIGSEGV",
    ),
    (
        139,
        ["srun: error: box-a: task 3: Segmentation fault (core dumped)"],
        "rank 3 was killed by SIGSEGV",
    ),
    (
        137,
        ["mpirun noticed that process rank 1 with PID 0 on node a exited on signal 9 (Killed)."],
        "rank 1 was killed by SIGKILL",
    ),
    (
        1,
        ["go.sh: line 4:  4102 Killed                  python fit.py", "training failed"],
        "it was killed by SIGKILL",
    ),
    (1, [*traceback(OOM), *STEPS, *torchrun((1, -9))], "rank 1 was killed by SIGKILL"),
]


@pytest.mark.parametrize(("status", "lines", "message"), SIGNALS)
def test_a_launchers_report_of_a_signal_is_read(status, lines, message):
    assert cause_of(status, *lines).message == message


def test_a_rank_that_the_kernel_killed_ran_out_of_memory():
    cause = cause_of(1, *traceback(PEER), *torchrun((1, -9)), oom_killed=True)
    assert cause.kind == "host_oom" and cause.message.startswith("rank 1: ")


SPAWNED = [
    "torch.multiprocessing.spawn.ProcessRaisedException:",
    "",
    "-- Process 1 terminated with the following error:",
]
SUMMARY = ["  traceback : Traceback (most recent call last):", '    File "fit.py", line 1, in f']
FIRST = {
    "cleaning up loses the peers": (1, [*traceback(BAD), DURING, *traceback(PEER)]),
    "a handled error comes before": (1, [*traceback("KeyError: 1"), DURING, *traceback(BAD)]),
    "a start-up error was logged": (1, [*traceback("ImportError: no apex"), *traceback(BAD)]),
    "a start-up warning": (
        1,
        ["W dso_loader.cc:64] libcudart.so.11: cannot open", *traceback(BAD)],
    ),
    "a thread's error stops the main one": (
        1,
        [
            "Exception in thread Thread-2:",
            *traceback(BAD),
            *traceback("RuntimeError: Pin memory thread exited unexpectedly"),
        ],
    ),
    "a thread fails as it exits": (
        1,
        [*traceback(BAD), "Exception in thread Thread-2:", *traceback("OSError: closed")],
    ),
    "it aborts as it exits": (
        -6,
        [*traceback(BAD), "terminate called without an active exception"],
    ),
    "a bar is drawn over it": (1, [*traceback(), " 8%|# | 8/99 [00:01<00:09, loss=2]", BAD]),
    "hydra": (
        1,
        [
            "Error executing job with overrides: ['epoch=3']",
            *traceback(BAD),
            "Set the environment variable HYDRA_FULL_ERROR=1",
        ],
    ),
    "spawn": (1, [*traceback(*SPAWNED), *traceback(BAD)]),
    "a Ray task": (
        1,
        traceback(
            "ray.exceptions.RayTaskError(ValueError): ray::f() (pid=4, ip=a)",
            '  File "w.py", line 1, in f',
            "    g()",
            BAD,
        ),
    ),
    "only torchrun's summary has it": (1, [*torchrun((1, 1)), *SUMMARY, "      g()", f"  {BAD}"]),
    "the peers go on for a step": (1, [*traceback(BAD), "step 21 loss=2", *torchrun((1, 1))]),
    "the peers time out": (
        1,
        [
            *traceback(BAD, prefix="[rank1]: "),
            f"[rank0]:[E309 x.cpp:6] {WATCHDOG}",
            *torchrun((0, -6)),
        ],
    ),
    "a later rank fails otherwise": (
        1,
        [
            *traceback(BAD, prefix="[rank1]: "),
            *traceback(OOM, prefix="[rank0]: "),
            *torchrun((0, 1), (1, 1)),
        ],
    ),
    "Lightning kills the rest": (
        -9,
        [
            *traceback(BAD, prefix="[rank1]: "),
            "[rank: 1] Child process with PID 4 terminated with code 1.",
        ],
    ),
    "Rich without Unicode": (
        1,
        [
            "+------- Traceback (most recent call last) -------+",
            "| fit.py:61 in main    |",
            "| > 61 |   run(batch)  |",
            "+------------------+",
            BAD,
        ],
    ),
}


@pytest.mark.parametrize("case", FIRST)
def test_the_cause_is_the_first_failure(case):
    status, lines = FIRST[case]
    cause = cause_of(status, *lines)
    assert cause.message in (BAD, f"rank 1: {BAD}") and cause.evidence[-1] == BAD


def test_a_message_that_rich_has_folded_is_read_whole():
    box = ["╭── Traceback (most recent call last) ──╮", "│ fit.py:61 in main │", "╰───────╯"]
    assert cause_of(1, *box, "RuntimeError: in layer 3, CUDA out", "of memory.").kind == "gpu_oom"


def test_an_unknown_cpp_exception_is_named_by_its_message():
    lines = ["terminate called after throwing an instance of 'std::out_of_range'", "  what():  at"]
    assert cause_of(-6, *lines).message == "native code aborted: at"


def test_bad_arguments_are_not_retried_under_a_launcher():
    cause = cause_of(1, "fit.py: error: unrecognized arguments: --x", *torchrun((0, 2), (1, 2)))
    assert (cause.kind, cause.retryable) == ("exit", False) and "--x" in cause.message


LINES = sorted({line for log in CRASHES for line in log.read_text().splitlines()})


@given(st.sampled_from([1, 2, -6, -9, 247]), st.lists(st.sampled_from([*LINES, DURING, "what():"])))
def test_reports_that_are_cut_and_shuffled_still_give_a_cause(status, lines):
    assert diagnose(Death(status, lines)).message

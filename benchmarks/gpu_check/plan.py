"""The steps in their order, each with its share of the time and the rows that it fills."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

TESTS, ARENA, UTILISATION = "Tests", "Arena modes", "GPU utilisation"
BASELINES, SYNCS = "Against a plain baseline", "Host syncs in the transformer"
SECTIONS = TESTS, ARENA, UTILISATION, BASELINES, SYNCS


@dataclass(frozen=True)
class Aim:
    text: str
    kind: Literal["measured", "at least", "faster", "fewer"]
    """The last two compare a row with the one `beside` it."""
    percent: float = 0.0


@dataclass(frozen=True)
class Row:
    section: str
    key: str
    label: str
    unit: str
    aim: Aim | None = None
    beside: tuple[str, str] | None = None
    """Another row's key, and a short name for it."""


@dataclass(frozen=True)
class Step:
    name: str
    share: float
    command: tuple[str, ...]
    rows: tuple[Row, ...] = ()
    needs: tuple[str, ...] = ()
    """What `--only` runs first."""
    vital: bool = False
    """If it fails, every other would, for the same reason."""


BUSY = Aim("90%", "at least", 90)
FASTER = Aim("over 1×", "faster")
FEWER = Aim("90% fewer", "fewer", 90)
NO_FALLBACK = Aim("no fallback", "measured")
ALPHAZERO_PHASES = "self-play", "train", "arena", "rating"
_KERNELS = ("kernels",)


def _child(*words: str) -> tuple[str, ...]:
    return sys.executable, "-m", "gpu_check.child", *words


def _arena(mode: str, share: float) -> Step:
    beside = None if mode == "batch" else ("arena batch", "batch")
    row = Row(ARENA, f"arena {mode}", mode, " games/s", NO_FALLBACK, beside)
    return Step(f"arena-{mode}", share, _child("alphazero", "arena", mode), (row,), _KERNELS)


def _run(name: str, share: float, label: str, *phases: str, needs: tuple[str, ...] = ()) -> Step:
    rows = (Row(UTILISATION, f"{name} {p}", f"{label}: {p}", "%", BUSY) for p in phases)
    return Step(name, share, _child("supervised", "run", name, *phases), tuple(rows), needs)


def _race(name: str, unit: str, peer: tuple[str, str], **ours: str) -> tuple[Row, ...]:
    """Rows for each of `ours`, a label by its key, and then for the peer: (short name, label)."""
    beside = f"{name} plain", peer[0]
    rows = (Row(BASELINES, f"{name} {k}", label, unit, FASTER, beside) for k, label in ours.items())
    return *rows, Row(BASELINES, beside[0], f"  {peer[1]}", unit)


# The shares are seconds of eight minutes. What a step leaves over goes to the next, and the
# supervised runs come last, since they can make do with less.
STEPS = (
    Step("torch", 25, _child("start", "open_torch"), vital=True),
    Step("kernels", 35, _child("start", "compile_kernels")),
    Step(
        "tests",
        100,
        _child("gpu_tests", "run"),
        (Row(TESTS, "tests", "marked gpu", " passed", Aim("all pass", "measured")),),
        _KERNELS,
    ),
    _arena("batch", 15),
    _arena("gpu", 25),
    _arena("cpu", 30),
    Step(
        "alphazero-speed",
        30,
        _child("alphazero", "speed"),
        _race(
            "alphazero",
            " positions/s",
            ("OpenSpiel", "OpenSpiel's MCTS, same network"),
            eager="AlphaZero self-play",
            graphs="  with cuda_graphs",
        ),
        _KERNELS,
    ),
    Step(
        "transformer-speed",
        35,
        _child("transformer", "speed"),
        _race(
            "transformer",
            " tokens/s",
            ("plain", "our plain nn.Transformer loop"),
            eager="Transformer training",
        ),
    ),
    Step(
        "sac-speed",
        15,
        _child("sac", "speed"),
        _race(
            "sac",
            " updates/s",
            ("plain", "our plain autograd loop"),
            eager="SAC updates",
            graphs="  with cuda_graphs",
        ),
    ),
    Step(
        "syncs",
        20,
        _child("transformer", "syncs"),
        (
            Row(SYNCS, "syncs", "as it trains", " in 100 batches", FEWER, ("syncs each", "")),
            Row(SYNCS, "syncs each", "  reading the loss each batch", " in 100 batches"),
        ),
    ),
    _run("alphazero-run", 40, "AlphaZero", *ALPHAZERO_PHASES, needs=_KERNELS),
    _run("graphs-run", 30, "with cuda_graphs", *ALPHAZERO_PHASES, needs=_KERNELS),
    _run("transformer-run", 45, "Transformer", "train", "validate"),
    _run("sac-run", 25, "SAC", "train", "evaluate"),
)
NAMES = tuple(step.name for step in STEPS)


def with_needs(names: Iterable[str]) -> list[Step]:
    wanted = set(names)
    wanted |= {need for step in STEPS if step.name in wanted for need in step.needs}
    return [step for step in STEPS if step.name in wanted or step.vital]

"""What a run's settings will cost, worked out without torch."""

from typing import Protocol

from azsup.trainer import Memory

LEAVES_A_GAME = 8  # About the most that a game adds to a batch, on average over its search.
_MIB = 2**20
_TRAINER_BYTES = 520 * _MIB  # Python, torch and numba, as measured.
_WORKER_BYTES = 230 * _MIB
_CUDA_HOST_BYTES = 1024 * _MIB
_CUDA_CONTEXT_BYTES = 768 * _MIB
_FOREST_BYTES = 512 * _MIB


class Sizes(Protocol):
    """The settings that the estimates depend on."""

    device: str
    rows: int
    cols: int
    filters: int
    blocks: int
    iterations: int | None
    games: int
    simulations: int
    parallel_games: int
    batch_size: int
    micro_batch: int
    replay_size: int
    workers: int

    @property
    def network(self) -> str: ...
    @property
    def arena_mode(self) -> str: ...


def _edges(settings: Sizes) -> int:
    return 2 * settings.rows * settings.cols + settings.rows + settings.cols


def _cells(settings: Sizes) -> int:
    """The places that have `filters` numbers each: dots, or a typical position's strands."""
    if settings.network == "resnet":
        return (settings.rows + 1) * (settings.cols + 1)
    return _edges(settings) // 2


def weight_count(settings: Sizes) -> int:
    width = settings.filters
    if settings.network == "resnet":
        return (18 * settings.blocks + 4) * width**2 + 400 * width
    return (28 * settings.blocks + 12) * width**2 + 800 * width


def forward_flops(settings: Sizes) -> int:
    if settings.network == "resnet":
        return 2 * weight_count(settings) * _cells(settings)
    return 2 * weight_count(settings) + 6 * settings.blocks * settings.filters**2 * _cells(settings)


def estimate_memory(settings: Sizes) -> Memory:
    edges, weights = _edges(settings), 4 * weight_count(settings)
    on_gpu = settings.device.startswith("cuda")
    layer = (2 if on_gpu else 4) * settings.filters * _cells(settings)  # For one position.
    piece = min(settings.batch_size, settings.micro_batch or settings.batch_size)
    # Weights, gradients and two moments; three evaluators; four tensors kept for each block.
    training = 4 * weights + piece * (layer * (4 * settings.blocks + 6) + 60 * edges)
    players = 1 if on_gpu else max(1, settings.workers)
    trees = min(settings.parallel_games, -(-settings.games // players))
    forest = min(_FOREST_BYTES, trees * (settings.simulations + 2) * edges * 28)
    sample = 3 * edges + 4
    new = settings.games * edges // 2
    seen = new * (settings.iterations or 10**6)
    # The replay is copied as it is extended.
    replay = sample * (2 * min(settings.replay_size, seen) + 4 * new)
    host = _TRAINER_BYTES + 9 * weights + replay + players * forest
    if on_gpu:
        return Memory(host + _CUDA_HOST_BYTES, _CUDA_CONTEXT_BYTES + training + 2 * weights)
    workers = settings.workers * (1 + (settings.arena_mode == "cpu"))
    batch = min(settings.parallel_games, LEAVES_A_GAME * trees)
    searching = players * 4 * batch * layer + workers * (_WORKER_BYTES + 6 * weights)
    return Memory(host + training + searching)

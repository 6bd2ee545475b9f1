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
_FLOPS_A_CORE = 80e9  # A resnet in fp32, as measured on one AMD EPYC core.
_MOST_USEFUL_CORES = 16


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
    epochs: int
    arena_games: int
    rating_games: int
    self_play_gpus: int
    cuda_graphs: bool

    @property
    def network(self) -> str: ...
    @property
    def arena_mode(self) -> str: ...
    @property
    def match_simulations(self) -> int: ...
    @property
    def iterations_between_arenas(self) -> int: ...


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


def cpu_self_play_s(settings: Sizes, cores: int) -> float:
    """Of one iteration. In self-play, random openings and the solver spare most moves a search."""
    searches = max(1.0, (_edges(settings) - 15) / 7.5)
    evaluations = settings.games * searches * (settings.simulations + 1)
    return _cpu_s(settings, evaluations, min(settings.workers, cores))


def cpu_iteration_s(settings: Sizes, cores: int) -> float:
    """With its share of an arena and a rating. Good to a factor of two or so, for a resnet."""
    edges = _edges(settings)
    training = 3 * settings.epochs * settings.games * edges / 5  # A game keeps edges / 5 samples.
    games = settings.arena_games + 1.5 * settings.rating_games  # Three opponents need no network.
    judging = games * edges / 2 * (settings.match_simulations + 1)
    evaluations = training + judging / settings.iterations_between_arenas
    return cpu_self_play_s(settings, cores) + _cpu_s(settings, evaluations, cores)


def _cpu_s(settings: Sizes, evaluations: float, cores: int) -> float:
    speed = _FLOPS_A_CORE * min(max(1, cores), _MOST_USEFUL_CORES)
    return evaluations * forward_flops(settings) / speed


def estimate_memory(settings: Sizes) -> Memory:
    edges, weights = _edges(settings), 4 * weight_count(settings)
    on_gpu = settings.device.startswith("cuda")
    layer = (2 if on_gpu else 4) * settings.filters * _cells(settings)  # For one position.
    piece = min(settings.batch_size, settings.micro_batch or settings.batch_size)
    # Weights, gradients and two moments; three evaluators; four tensors kept for each block.
    activations = piece * (layer * (4 * settings.blocks + 6) + 60 * edges)
    training = 4 * weights + activations
    players = settings.self_play_gpus if on_gpu else max(1, settings.workers)
    games = settings.games * settings.iterations_between_arenas
    trees = min(settings.parallel_games, -(-games // players))
    forest = min(_FOREST_BYTES, trees * (settings.simulations + 2) * edges * 28)
    sample = 3 * edges + 4
    seen = settings.games * edges // 2 * (settings.iterations or 10**6)
    # The replay is copied as it is extended.
    replay = sample * (2 * min(settings.replay_size, seen) + 2 * games * edges)
    host = _TRAINER_BYTES + 9 * weights + replay + players * forest
    searching = 4 * layer * min(settings.parallel_games, LEAVES_A_GAME * trees)
    worker = _WORKER_BYTES + 6 * weights
    if not on_gpu:
        workers = settings.workers * (1 + (settings.arena_mode == "cpu"))
        return Memory(host + training + players * searching + workers * worker)
    gpu = _CUDA_CONTEXT_BYTES + training + 2 * weights + searching
    if settings.cuda_graphs and settings.network == "resnet":
        # The graphs' pool stays while eager calls check them, against two copies of the state.
        gpu += (activations + 6 * weights if piece == settings.batch_size else 0) + searching
    if players > 1:  # The first card has a worker's context besides the trainer's.
        gpu += _CUDA_CONTEXT_BYTES + weights
        host += players * (worker + _CUDA_HOST_BYTES)
    return Memory(host + _CUDA_HOST_BYTES, gpu)

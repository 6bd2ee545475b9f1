"""AlphaZero's settings."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import model_validator

from azsup.trainer import Adjustment, Hardware, Memory, PhaseSearch, Settings, setting
from azsup_trainers.alphazero import estimates

ArenaMode = Literal["batch", "cpu", "gpu"]
Body = Literal["resnet", "graph"]
LARGEST_SIDE = 10
MOST_SIMULATIONS = 100_000
ITERATIONS_WITHOUT_A_BUDGET = 20
_FLOPS_A_PIECE = 10**10  # Forward; with the backward pass, about half a second of a core.


class AlphaZeroSettings(Settings):
    rows: int = setting(5, "Rows of boxes", "shape", ge=1, le=LARGEST_SIDE)
    cols: int = setting(5, "Columns of boxes", "shape", ge=1, le=LARGEST_SIDE)
    network: Body = setting(
        "resnet", "resnet is convolutions, for a GPU; graph works on chains, for a CPU", "shape"
    )
    filters: int = setting(64, "The network's width", "shape", ge=1, le=4096)
    blocks: int = setting(5, "Residual blocks", "shape", ge=1, le=100)

    iterations: int | None = setting(
        None,
        f"Unset, time_budget decides, and without that it is {ITERATIONS_WITHOUT_A_BUDGET}",
        "live",
        ge=1,
    )
    games: int = setting(200, "Self-play games an iteration", "live", ge=1, le=1_000_000)
    simulations: int = setting(16, "Simulations a move", "live", ge=1, le=MOST_SIMULATIONS)
    parallel_games: int = setting(
        256, "Most games, and positions, in a process's batch", "live", "lowerable", ge=1, le=65_536
    )
    random_openings: float = setting(
        0.95, "Share of self-play games that start from a random position", "live", ge=0, le=1
    )
    solver_moves: int = setting(
        9,
        "Self-play solves positions with this many moves left, a chain being one; 0 is off",
        "live",
        ge=0,
        le=16,
    )
    cuda_graphs: bool = setting(False, "Replay the search's forward passes as CUDA graphs")

    epochs: int = setting(4, "Samples trained on for each new one", "live", ge=1)
    batch_size: int = setting(512, "Samples an update", "live", ge=1, le=1_000_000)
    micro_batch: int = setting(0, "Most samples a forward pass; 0 is automatic", "lowerable", ge=0)
    threads: int = setting(
        0, "Threads for training on the CPU; 0 is one a usable CPU", ge=0, le=1024
    )
    learning_rate: float = setting(
        1e-3, "AdamW's peak rate; it falls in the run's second half", "live", gt=0
    )
    muon_rate: float = setting(
        0.0, "Muon's peak rate for hidden layers; 0 leaves them to AdamW", "live", ge=0
    )
    weight_decay: float = setting(0.01, "Decoupled weight decay", "live", ge=0)
    grad_clip: float = setting(1.0, "Largest gradient norm", "live", gt=0)
    replay_size: int = setting(200_000, "Most positions in the replay", "live", ge=1)
    cudnn_benchmark: bool = setting(True, "cuDNN autotuning in the trainer's process")

    arena_mode: ArenaMode = setting(
        "batch", "Where arena games run: in one batch, in CPU workers or in GPU workers", "live"
    )
    arena_games: int = setting(20, "Most games of candidate against best", "live", ge=1, le=100_000)
    arena_simulations: int | None = setting(
        None,
        "Simulations a move in arena and rating games; unset is as in self-play",
        "live",
        ge=0,
        le=MOST_SIMULATIONS,
    )
    arena_stop_early: bool = setting(True, "End an arena once its verdict is clear", "live")
    promote_at: float = setting(
        0.55, "Win rate that makes the candidate the best; a draw is half", "live", ge=0, le=1
    )
    rating_games: int = setting(
        20, "Games against each fixed opponent, each iteration", "live", ge=1, le=100_000
    )

    @property
    def match_simulations(self) -> int:
        return self.simulations if self.arena_simulations is None else self.arena_simulations

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if estimates.weight_count(self) > 10**9:
            raise ValueError("the network would have over a billion weights. Lower filters")
        if self.cuda_graphs and self.network == "graph":
            raise ValueError("cuda_graphs needs fixed shapes. Turn it off, or set network=resnet")
        return self

    def fit(self, hardware: Hardware) -> Iterator[Adjustment]:
        if self.iterations is None and self.time_budget is None:
            yield Adjustment("iterations", ITERATIONS_WITHOUT_A_BUDGET, "there is no time_budget")
        if self.precision == "auto" and self.network == "graph":
            yield Adjustment(
                "precision", "fp32", "a graph network's products are too small to gain"
            )
        if self.micro_batch:
            return
        quick = max(16, _FLOPS_A_PIECE // estimates.forward_flops(self))
        if self.device == "cpu" and quick < self.batch_size:
            size = 1 << (quick.bit_length() - 1)
            yield Adjustment("micro_batch", size, "so that a pause or a stop is answered quickly")
        else:
            yield Adjustment("micro_batch", self.batch_size, "the whole batch")

    def estimate_memory(self) -> Memory:
        return estimates.estimate_memory(self)

    def speed_choices(self, hardware: Hardware) -> dict[str, list[Any]]:
        most = estimates.LEAVES_A_GAME * self.games
        at_once = sorted({min(size, most) for size in (32, 128, 256, 512, 1024)})
        if self.device == "cpu":
            workers = sorted({1, max(1, hardware.cpus // 2), hardware.cpus})
            return {"workers": workers, "parallel_games": at_once}
        return {
            "cuda_graphs": [False, True] if self.network == "resnet" else [False],
            "parallel_games": at_once,
            "precision": ["auto", "fp16"],
        }

    def phase_searches(self, hardware: Hardware) -> list[PhaseSearch]:
        modes = ["batch", "cpu"] if self.device == "cpu" else ["batch", "gpu", "cpu"]
        brief = {"iterations": 8, "games": 4, "epochs": 1, "rating_games": 1}
        return [
            PhaseSearch(
                "arena_games_per_s", {"arena_mode": modes}, brief | {"arena_stop_early": False}
            )
        ]

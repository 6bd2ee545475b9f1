"""The training loop: self-play, training, arena."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial

import torch

import azsup
from azsup.trainer import Job, read_hardware
from azsup_trainers.alphazero.search.evaluator import make_evaluator
from azsup_trainers.alphazero.search.warm_up import prepare_kernels
from azsup_trainers.alphazero.seeds import Purpose, generator, seeds_for
from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.alphazero.train import reports
from azsup_trainers.alphazero.train.arena import Arena
from azsup_trainers.alphazero.train.rating import OPPONENTS, Baselines
from azsup_trainers.alphazero.train.self_play_pool import SelfPlayPool, worker_devices
from azsup_trainers.alphazero.train.state import TrainingState, Underway
from azsup_trainers.common.device import Compute, open_job_device
from azsup_trainers.common.failures import non_finite
from azsup_trainers.common.micro_batch import MicroBatch
from azsup_trainers.common.safe_points import Tick

_DEADLINE_S = 300.0  # Without a single forward pass, update or word from a worker.
_SLOW_DEADLINE_S = 900.0
_UPDATES_A_READING = 50  # Reading the losses waits for the GPU.


class _OutOfTime(Exception):
    pass


def train(job: Job[AlphaZeroSettings]) -> None:
    with contextlib.ExitStack() as cleanup:
        with azsup.phase("warm-up", deadline_s=_SLOW_DEADLINE_S):
            prepare_kernels(lambda _: job.safe_point(), job.note)
            training = Training(job, open_job_device(job), cleanup)
        state = training.state
        with contextlib.suppress(_OutOfTime):
            while state.underway or state.limits.progress(state.counters.iteration) < 1:
                underway = state.underway or training.self_play()
                training.learn(underway)
                training.judge(underway)
                if state.save_is_due:
                    training.save()
        if training.unsaved:
            training.save()
        job.result(*reports.summary(state.counters))


class Training:
    def __init__(
        self, job: Job[AlphaZeroSettings], compute: Compute, cleanup: contextlib.ExitStack
    ) -> None:
        settings = job.settings
        self._job, self._compute = job, compute
        torch.backends.cudnn.benchmark = settings.cudnn_benchmark
        torch.set_num_threads(
            settings.threads or min(torch.get_num_threads(), read_hardware().cpus)
        )
        devices = worker_devices(
            settings, compute.is_cuda, compute.is_cuda and torch.cuda.device_count()
        )
        if compute.is_cuda:
            job.note(
                f"self-play uses one CUDA context on {' and '.join(devices) or compute.device}"
            )
        self._self_play = SelfPlayPool(settings, compute, devices, job.note)
        cleanup.callback(self._self_play.close)
        job.safe_point()
        self.state = TrainingState(job, compute)
        self.unsaved = True
        self._micro_batch = MicroBatch(
            job, "micro_batch", settings.micro_batch or settings.batch_size
        )
        self._board = self.state.shape.board()
        make = partial(make_evaluator, graphs=settings.cuda_graphs)
        self._arena = Arena(self.state.shape, compute, job.note, make)
        cleanup.callback(self._arena.close)
        self._evaluator = make(self.state.shape, compute)
        self._baselines = Baselines(self._board, lambda _: job.safe_point())
        self._self_play.warm_up(self.state.best, settings, job.safe_point)

    def save(self) -> None:
        with azsup.phase("checkpoint", deadline_s=_SLOW_DEADLINE_S):
            self.state.save()
        self.unsaved = False

    @contextlib.contextmanager
    def _phase(self, name: str, total: int, unit: str) -> Iterator[Tick]:
        """Yields the function to call as work is done. Each call is a safe point."""
        with azsup.phase(name, total=total, unit=unit, deadline_s=_DEADLINE_S) as phase:

            def tick(done: float) -> None:
                phase.advance(done)
                self.state.limits.report(self.state.counters.iteration)
                self._job.safe_point(self.save)

            yield tick

    def self_play(self) -> Underway:
        state, settings = self.state, self._job.settings
        seeds = seeds_for(
            settings.games, settings.seed, Purpose.SELF_PLAY, state.counters.iteration
        )
        meter = reports.SpeedMeter(self._job, state.counters.iteration)
        with self._phase("self-play", settings.games, "games") as tick:

            def tally(games: int, evaluations: int) -> None:
                meter.add(evaluations)
                tick(games)
                if state.limits.time_used() >= 1:
                    raise _OutOfTime

            played = self._self_play.play(state.best, settings, seeds, tally)
        state.replay.extend(played.samples, settings.replay_size)
        state.counters.games += settings.games
        metrics = {"simulations_per_s": meter.overall(), "replay_positions": len(state.replay)}
        state.underway = Underway(len(played.samples.values), metrics=metrics)
        return state.underway

    def learn(self, underway: Underway) -> None:
        job, state, iteration = self._job, self.state, self.state.counters.iteration
        with self._phase("train", underway.updates(job.settings), "batches") as tick:
            tick(underway.updates_done)
            underway.loss_sums = underway.loss_sums.to(self._compute.device)
            while underway.updates_done < (updates := underway.updates(job.settings)):
                rng = generator(job.settings.seed, Purpose.BATCH, state.learner.steps)
                batch = state.replay.draw(job.settings.batch_size, rng)
                progress = state.limits.progress(iteration + underway.updates_done / updates)
                accumulate = partial(state.learner.accumulate, batch, safe_point=partial(tick, 0))
                underway.loss_sums += self._micro_batch.run(accumulate)
                state.learner.step(job.settings, progress)
                underway.updates_done += 1
                if state.limits.time_used() >= 1:
                    break
                if not underway.updates_done % _UPDATES_A_READING:
                    self._read_losses(underway)
                tick(1)
        self._read_losses(underway)

    def _read_losses(self, underway: Underway) -> None:
        if not underway.updates_done:  # A few games may leave no sample that is kept.
            return
        policy, value = (underway.loss_sums / underway.updates_done).tolist()
        losses = {"loss": policy + value, "policy_loss": policy, "value_loss": value}
        underway.metrics |= losses
        if not math.isfinite(policy + value):
            step = self.state.counters.iteration + 1
            azsup.log(step, **losses)
            raise non_finite("the loss", step)

    def judge(self, underway: Underway) -> None:
        job, state, counters = self._job, self.state, self.state.counters
        candidate, settings = state.learner.network.weights(), job.settings
        started_s = job.elapsed_s()
        with self._phase("arena", settings.arena_games, "games") as tick:
            outcome = self._arena.play(candidate, state.best, settings, counters.iteration, tick)
        if outcome.mode == settings.arena_mode:  # A fallback's speed is not that mode's.
            took_s = max(job.elapsed_s() - started_s, 1e-3)
            underway.metrics["arena_games_per_s"] = outcome.score.games / took_s
        with self._phase("rating", len(OPPONENTS) * settings.rating_games, "games") as tick:
            self._evaluator.load(candidate)
            strength = self._baselines.measure(
                self._evaluator, settings.match_simulations, settings.rating_games, tick
            )
        counters.iteration += 1
        state.underway, self.unsaved = None, True
        if outcome.score.win_rate >= settings.promote_at:
            state.promote(candidate)
            counters.best_strength = strength.metrics()
        reports.report_iteration(counters, underway.metrics, outcome, strength)
        reports.show_arena(job, self._board, counters, outcome)
        if azsup.last_checkpoint():  # Under a keeper, which shows it if the run is stopped.
            job.result(*reports.summary(counters))
        state.limits.report(counters.iteration)

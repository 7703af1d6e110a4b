"""Playing strength during training, from games that are played a move at a time, between iterations."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from lightsearch.evaluation.episodes import EpisodeResults, episode_steps
from lightsearch.evaluation.match import match_moves
from lightsearch.evaluation.players import SearchPlayer, baseline
from lightsearch.games import Environments, Rules
from lightsearch.jit import Array
from lightsearch.mcts import PUCT, SearchPolicy

LADDER = ("random", "mcts:10", "mcts:100", "mcts:1000", "mcts:10000")
EPISODES = 8  # of an environment
_GAMES, _SIMULATIONS, _PROMOTION_SCORE = 32, 32, 0.85
# Weights are outdated below these fractions of the current step: for measuring, and for the progress line.
_MIN_MEASURED_FRACTION = 0.85
_MIN_DISPLAYED_FRACTION = 0.75
_BOOST_FACTOR = 4
_MAX_BOOSTED_SHARE = 0.2
_REPAYMENT_FRACTION = 0.5  # of the share; the rest keeps measuring, so that the progress line stays current
_WARM_UP_MOVE_COUNT = 2  # the first search of each player compiles kernels


@dataclass
class _Measurement:
    """A measurement in progress. first_step, last_step: the training steps of the first and last weights it loaded."""

    moves: Iterator[None]
    first_step: int
    last_step: int
    move_count: int = 0
    step_sum: int = 0  # of the weights, over the moves

    def format_steps(self) -> str:
        if self.first_step == self.last_step:
            return f"as of step {self.last_step:,}"
        return f"over steps {self.first_step:,} to {self.last_step:,}"


class StrengthMeter(ABC):
    """Takes a share of the time, and cannot affect what is learned."""

    def __init__(self, model: Any, share: float) -> None:
        self.model, self.share, self.rung = model, share, 0
        self.summary = ""  # of the latest measurement
        self.metrics: dict[str, float] = {}  # of the latest measurement, until they are taken
        self._measurement: _Measurement | None = None
        self._summary_step = 0  # of the last weights behind `summary`; 0 for a restored one
        self._warmed_up_rung: int | None = None
        self._credit_time = time.monotonic()
        self._credit_seconds = 0.0
        self._debt_seconds = 0.0  # credit beyond the share, taken for the first result

    @abstractmethod
    def _measure(self, seed: int) -> Iterator[None]:
        """Play, pausing after each batch of moves, and record the result."""

    @abstractmethod
    def _format_progress(self, move_count: int) -> str:
        """Return the state of the measurement in progress, after `move_count` batches of moves."""

    def _record_return(self, mean: float) -> None:
        self.metrics["strength/mean_return"], self.summary = mean, f"mean return {mean:.4g}"

    def format_status(self, steps: int) -> str:
        """Return the latest result or, if that is outdated at `steps`, the state of the measurement in progress."""
        is_current = self.summary and self._summary_step >= _MIN_DISPLAYED_FRACTION * steps
        if is_current or self._measurement is None:
            return self.summary or "not measured yet"
        return f"{self._format_progress(self._measurement.move_count)}, {self._measurement.format_steps()}"

    def _update_credit(self) -> None:
        """Add the share of the time since the last call. Borrow more until the first result, and then repay it."""
        now = time.monotonic()
        elapsed_seconds = now - self._credit_time
        if self.summary:
            borrowed_seconds = -min(self._debt_seconds, _REPAYMENT_FRACTION * self.share * elapsed_seconds)
        else:
            boosted_share = min(_BOOST_FACTOR * self.share, max(self.share, _MAX_BOOSTED_SHARE))
            borrowed_seconds = (boosted_share - self.share) * elapsed_seconds
        self._debt_seconds += borrowed_seconds
        self._credit_seconds += self.share * elapsed_seconds + borrowed_seconds
        self._credit_time = now

    def _prepare_measurement(self, weights: dict[str, Tensor], steps: int) -> _Measurement:
        """Return the measurement in progress or a new one, with `weights` loaded unless its own are recent."""
        if self._measurement is None:
            self.model.load(weights)
            self._measurement = _Measurement(self._measure(steps), steps, steps)
        elif self._measurement.last_step < _MIN_MEASURED_FRACTION * steps:
            self.model.load(weights)
            self._measurement.last_step = steps
        return self._measurement

    def _play_move(self, measurement: _Measurement) -> None:
        """Play one batch of moves, and complete `measurement` if there is none left."""
        measurement.move_count += 1
        measurement.step_sum += measurement.last_step
        rung = self.rung
        try:
            next(measurement.moves)
        except StopIteration:
            self.metrics["strength/as_of_step"] = measurement.step_sum // measurement.move_count
            self.summary += f", {measurement.format_steps()}"
            self._summary_step = measurement.last_step
            self._warmed_up_rung = rung
            self._measurement = None

    def advance(self, weights: dict[str, Tensor], steps: int) -> None:
        """Play until the time credit is spent. `weights` are those of training step `steps`."""
        self._update_credit()
        while self._credit_seconds > 0:
            start_time = time.monotonic()
            measurement = self._prepare_measurement(weights, steps)
            is_warm_up = self.rung != self._warmed_up_rung and measurement.move_count < _WARM_UP_MOVE_COUNT
            self._play_move(measurement)
            if is_warm_up:  # repaying a compilation would suspend measuring for most of a short run
                self._credit_time = time.monotonic()
            else:
                self._credit_seconds -= time.monotonic() - start_time
                self._update_credit()

    def close(self) -> None:
        self._measurement = None


class LadderMeter(StrengthMeter):
    """In a game for two, it moves up a ladder of opponents."""

    def __init__(self, model: Any, share: float, rules: Rules) -> None:
        super().__init__(model, share)
        self.rules = rules
        self._returns = np.zeros(_GAMES)  # of the measurement in progress
        self._is_over = np.zeros(_GAMES, np.bool_)

    def _format_progress(self, move_count: int) -> str:
        finished_count = np.count_nonzero(self._is_over)
        if self.rules.players == 1:
            active_count = _GAMES - finished_count
            return f"mean return {self._returns.mean():.4g} so far with {active_count} of {_GAMES} games still running"
        if not finished_count:
            return f"measuring against {LADDER[self.rung]}, at turn {move_count}"
        score = (np.sign(self._returns[self._is_over]).mean() + 1) / 2
        return f"{score:.2f} against {LADDER[self.rung]} in the first {finished_count} of {_GAMES} games to end"

    def _record_progress(self, returns: Array, is_over: Array) -> None:
        self._returns = returns
        self._is_over = is_over

    def _measure(self, seed: int) -> Iterator[None]:
        rules, name = self.rules, LADDER[self.rung]
        opponent = baseline(name, rules) if rules.players == 2 else None
        player = SearchPlayer(PUCT(_SIMULATIONS), self.model)
        result = yield from match_moves(rules, player, opponent, _GAMES, seed, record_progress=self._record_progress)
        if opponent is None:
            self._record_return(result.mean_return)
            return
        self.metrics[f"strength/{name}"], self.summary = result.score, f"{result.score:.2f} against {name}"
        if result.score >= _PROMOTION_SCORE:  # rollouts in Python would take too long on the upper rungs
            self.rung = min(self.rung + 1, len(LADDER) - 1 if rules.compiled else 2)


class ReturnMeter(StrengthMeter):
    """Whole episodes without exploration, in environments of its own."""

    def __init__(self, model: Any, share: float, policy: SearchPolicy, build: Callable[[], Environments]) -> None:
        super().__init__(model, share)
        self._player, self._build = SearchPlayer(policy, model), build
        self._environments: Environments | None = None

    def _format_progress(self, move_count: int) -> str:
        assert self._environments is not None
        active_count = np.count_nonzero(~self._environments.over)
        mean_return = self._environments.scores.mean()
        return f"mean return {mean_return:.4g} so far with {active_count} of {EPISODES} episodes still running"

    def _measure(self, seed: int) -> Iterator[None]:
        self._environments = self._environments or self._build()
        results = EpisodeResults()
        yield from episode_steps(self._environments, self._player, EPISODES, seed, results)
        self._record_return(results.mean_return)

    def close(self) -> None:
        if self._environments:
            self._environments.close()

"""Search stored steps again with recent weights, for fresh policies and values."""

from typing import NamedTuple

import numpy as np

from lightsearch.games.environments import Observed
from lightsearch.games.episodes import draw_seeds
from lightsearch.jit import Array
from lightsearch.mcts import Model, SearchPolicy
from lightsearch.training.collector import search_targets
from lightsearch.training.gathering import Gatherer

_ROOTS_PER_SEARCH = {False: 256, True: 4096}  # on a CPU, and on a GPU


class Revision(NamedTuple):
    """Stored steps, by their rows of the run [N] and columns [N], and the last arguments of `search_again`."""

    times: Array
    games: Array
    search: tuple[Observed, Array, Array]


def search_again(policy: SearchPolicy, model: Model, roots: Observed, seeds: Array, taken: Array) -> dict[str, Array]:
    return search_targets(policy.search(model, roots, seed=seeds), model, roots.legal.shape[1], taken)


class Reanalyser:
    """Sweeps the buffer from its newest rows to its oldest, again and again, and overwrites their targets.

    A fresh search then serves every sample and unroll step that touches it. Searching for each sample, as the
    papers do, costs 2 * (unroll + 1) searches a sample.
    """

    def __init__(
        self, gatherer: Gatherer, policy: SearchPolicy, model: Model, frames: int, per_step: float, on_gpu: bool
    ) -> None:
        self._gatherer, self._roots, replay = gatherer, _ROOTS_PER_SEARCH[on_gpu], gatherer.replay
        self.replay, self.policy, self.model, self.frames, self.per_step = replay, policy, model, frames, per_step
        self.cursor, self.owed = 0, 0.0
        if per_step:
            replay.revised |= {"policy", "slots", "value", "regret"} & replay.fields.keys()

    def catch_up(self, rows: int, rng: np.random.Generator) -> None:
        """Do the work that so many new rows have earned, but search no row twice."""
        replay, oldest = self.replay, self.replay.oldest_with(self.frames)
        due, self.owed = divmod(self.owed + rows * self.per_step, 1)
        due, span = int(due), replay.rows - oldest
        times = oldest + (max(self.cursor - oldest, 0) - 1 - np.arange(min(due, span))) % span
        self.cursor = int(times[-1]) if len(times) else self.cursor
        times, games = np.repeat(times, replay.games), np.tile(np.arange(replay.games), len(times))
        for first in range(0, len(times), self._roots):
            some_times, some_games = times[first : first + self._roots], games[first : first + self._roots]
            places = some_times % replay.capacity, some_games
            frames = self._gatherer.roots(replay.frame_steps(some_times, some_games, self.frames))
            roots = Observed(frames, replay.fields["legal"][places])
            search = roots, draw_seeds(rng, len(roots)), replay.fields["action"][places]
            self.submit(Revision(some_times, some_games, search))

    def submit(self, revision: Revision) -> None:
        """Search here and now. Workers take this over."""
        self.store(revision, search_again(self.policy, self.model, *revision.search))

    def store(self, revision: Revision, targets: dict[str, Array]) -> None:
        replay = self.replay
        held = revision.times >= replay.rows - replay.capacity  # newer rows may have taken their place since
        for name, values in targets.items():
            replay.fields[name][revision.times[held] % replay.capacity, revision.games[held]] = values[held]

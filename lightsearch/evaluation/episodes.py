"""Whole episodes of an environment, on fresh seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lightsearch.evaluation.players import Player
from lightsearch.games import Environments
from lightsearch.games.environments import draw_episode_seeds
from lightsearch.games.episodes import draw_seeds


@dataclass
class EpisodeResults:
    returns: list[float] = field(default_factory=list)  # as the environment gave them: unclipped, of whole games
    lengths: list[int] = field(default_factory=list)
    cut_off: int = 0

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


def episode_steps(
    environments: Environments, player: Player, episodes: int, seed: int, results: EpisodeResults
) -> Iterator[None]:
    """Play `episodes` into `results`, pausing before each step and after the last. Every one that starts counts."""
    rng = np.random.default_rng([seed, 1])  # never the stream of a training run with that seed
    actions = np.zeros((len(environments), *environments.actions.shape), environments.actions.dtype)
    for first in range(0, episodes, len(environments)):
        rows = np.arange(min(len(environments), episodes - first))
        environments.restart(rows, draw_episode_seeds(rng, len(rows)))
        yield
        while len(live := np.flatnonzero(~environments.over)):
            actions[live] = player(environments.observed[live], draw_seeds(rng, len(live)))
            environments.step(actions)
            yield
        results.returns += environments.scores[rows].tolist()
        results.lengths += environments.lengths[rows].tolist()
        results.cut_off += int(environments.truncated[rows].sum())


def play_episodes(environments: Environments, player: Player, episodes: int, seed: int) -> EpisodeResults:
    results = EpisodeResults()
    for _ in episode_steps(environments, player, episodes, seed, results):
        pass
    return results

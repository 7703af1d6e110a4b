"""The collector for environments."""

from typing import Any

import numpy as np

from lightsearch.games.environments import Environments, draw_episode_seeds
from lightsearch.games.episodes import draw_seeds
from lightsearch.jit import Array
from lightsearch.mcts import Model, SearchPolicy
from lightsearch.training.best import BestEpisode
from lightsearch.training.collector import search_targets, step_fields


class EnvironmentCollector:
    """An episode's final observation takes a row of its own, which is no step. A cut-off return bootstraps from it."""

    def __init__(
        self, environments: Environments, policy: SearchPolicy, model: Model, rng: np.random.Generator
    ) -> None:
        self.environments, self.policy, self.model, self.rng = environments, policy, model, rng
        action = environments.actions.dtype, environments.actions.shape
        self.fields = step_fields(environments.codec.dtype, (), environments.num_actions, model, action)
        self.fields["age"] = (np.int32, ())  # steps since the episode began
        self.steps = self.games = 0
        self.finished: list[tuple[float, int]] = []
        self.best = BestEpisode()
        self._restart(np.arange(len(environments)))

    def _restart(self, rows: Array) -> None:
        self.environments.restart(rows, draw_episode_seeds(self.rng, len(rows)))

    def step(self) -> dict[str, Array]:
        environments = self.environments
        before, closing, ages = environments.observed, environments.over.copy(), environments.lengths.copy()
        result = self.policy.search(self.model, before, seed=draw_seeds(self.rng, len(before)))
        rewards, ends = environments.step(result.action)

        ended = environments.over & ~closing
        self.steps, self.games = self.steps + int((~closing).sum()), self.games + int(ended.sum())
        self.finished += zip(environments.scores[ended].tolist(), environments.lengths[ended].tolist(), strict=True)
        self.best.offer(np.flatnonzero(ended), environments.scores, self.steps, environments.episode)
        self._restart(np.flatnonzero(closing))
        return search_targets(result, self.model, environments.num_actions, result.action) | {
            "observation": before.observation[:, -1],
            "legal": before.legal,
            "action": result.action,
            "reward": rewards,
            "discount": ~ends,
            "closing": closing,
            "age": ages,
        }

    def save(self) -> dict[str, Any]:
        return {"environments": self.environments.save()}

    def restore(self, state: dict[str, Any]) -> str | None:
        if astray := self.environments.restore(state["environments"]):
            return (
                f"{self.environments.name} does not repeat itself from a seed, so {astray} episodes restart: "
                "this resume is not exact."
            )
        return None

"""The collector for games: one search plays every side of many games at once."""

from typing import Any

import numpy as np

from lightsearch.config.schema import SelfPlay
from lightsearch.games import Episodes, Rules
from lightsearch.games.episodes import draw_seeds, random_game_length, signs
from lightsearch.jit import Array
from lightsearch.mcts import Model, SearchPolicy
from lightsearch.training.best import BestEpisode
from lightsearch.training.collector import search_targets, step_fields


class SelfPlayCollector:
    def __init__(
        self, rules: Rules, policy: SearchPolicy, model: Model, settings: SelfPlay, rng: np.random.Generator
    ) -> None:
        self.rules, self.policy, self.model, self.settings, self.rng = rules, policy, model, settings, rng
        self.fields = step_fields(rules.observation_dtype, rules.observation_shape, rules.num_actions, model) | {
            "proven": (np.bool_, ()),
            "full": (np.bool_, ()),  # false after a cheap search, whose policy is no target
        }
        self.steps = self.games = 0
        self.finished: list[tuple[float, int]] = []  # with the first player's returns
        self.best = BestEpisode(self._spell_out)
        self._longest_opening = int(settings.opening * random_game_length(rules))
        self._all = np.arange(settings.games)
        self.episodes = Episodes(rules, [[]] * settings.games, rng)
        self._restart(self._all)

    def _restart(self, rows: Array) -> None:
        """Random openings, short ones more often, show the network positions that good play never reaches."""
        self.episodes.restart(rows, (self.rng.random(len(rows)) ** 2 * (self._longest_opening + 1)).astype(int))

    def _spell_out(self, record: dict[str, Any]) -> dict[str, Any]:
        rules, position, names = self.rules, self.rules.start(), []
        for move in record["moves"]:
            names.append(rules.move_name(position.states[0], move))
            position = rules.step(position, [move])
        return {"names": names, "end": rules.render(position.states[0]).splitlines()}

    def step(self) -> dict[str, Array]:
        settings, episodes, actions = self.settings, self.episodes, self.rules.num_actions
        before = episodes.positions[self._all]
        full, simulations = np.ones(len(before), np.bool_), None
        if settings.full_share < 1:
            full = self.rng.random(len(before)) < settings.full_share
            simulations = np.where(full, self.policy.simulations, settings.cheap_simulations)
        seeds = draw_seeds(self.rng, len(before))
        result = self.policy.search(self.model, before, seed=seeds, simulations=simulations)

        episodes.play(self._all, result.action)
        after, over = episodes.positions, episodes.over
        self.steps += len(before)
        step = search_targets(result, self.model, actions, result.action) | {
            "observation": before.observation,
            "legal": before.legal[:, :actions],
            "action": result.action,
            "reward": (after.returns - before.returns) * signs(before.player),
            "discount": np.where(over, 0, np.where(after.player == before.player, 1, -1)),
            "closing": np.zeros_like(over),
            "proven": result.proven,
            "full": full,
        }
        if len(ended := np.flatnonzero(over)):
            self.games += len(ended)
            self.finished += zip(after.returns[ended].tolist(), after.plies[ended].tolist(), strict=True)
            if self.rules.players == 1:
                self.best.offer(ended, after.returns, self.steps, lambda row: {"moves": episodes.moves_of(row)})
            self._restart(ended)
        return step

    def save(self) -> dict[str, Any]:
        """Games in progress are stored as their moves, which suits any kind of state."""
        return {"moves": self.episodes.moves}

    def restore(self, state: dict[str, Any]) -> str | None:
        self.episodes = Episodes(self.rules, state["moves"], self.rng)
        return None

"""Plain MCTS's model: the rules, even priors, and one random playout for a value."""

import math
from typing import Any

import numpy as np

from lightsearch.games.compiled import CompiledRules, play, playout, scratch, survey
from lightsearch.games.episodes import signs
from lightsearch.games.rules import CHANCE, Positions, Rules
from lightsearch.jit import Array, kernel
from lightsearch.mcts import CompiledStep, Prediction
from lightsearch.world_models.rules_model import CONTEXT_WORDS, OWNER, PLIES, SEED, RulesModel, cross_edge


class RolloutModel(RulesModel):
    observes = False

    def _judge(self, positions: Positions, contexts: Array) -> tuple[Array, Array]:
        final = self.rules.playout(positions, ~contexts[:, SEED])
        return np.zeros(positions.legal.shape, np.float32), signs(contexts[:, OWNER]) * (final - positions.returns)


@kernel
def _step(table: Array, words: Array, action: int, logits: Array) -> tuple[float, float, float, bool]:
    """`RolloutModel.step` for one node, whose words are the game's state and then the context."""
    state, context = words[:-CONTEXT_WORDS], words[-CONTEXT_WORDS:]
    play(table, state, action)
    player, returns, count = survey(table, state, context[PLIES] + 1)
    reward, discount = cross_edge(context, action, player, returns)
    moves, odds, _ = scratch(table)
    logits[:] = -math.inf
    for i in range(count):
        logits[moves[i]] = math.log(odds[i]) if player == CHANCE else 0
    value = (playout(table, state, context[PLIES], ~context[SEED]) - returns) * (1 - 2 * context[OWNER])
    return value, reward, discount, player == CHANCE


class CompiledRolloutModel(RolloutModel):
    """The same search, with no return to Python between simulations."""

    def __init__(self, rules: CompiledRules) -> None:
        super().__init__(rules)
        self.compiled_step = CompiledStep(_step, rules.table)

    def start(self, positions: Positions, seeds: Any = 0) -> tuple[Any, Prediction]:
        state, prediction = super().start(positions, seeds)
        return np.hstack(state), prediction

    def state_key(self, state: Any) -> Any:
        return super().state_key(np.hsplit(state, [-CONTEXT_WORDS]))

    def _own_state(self, state: Any) -> Any:
        return state[0, :-CONTEXT_WORDS]

    def step(self, state: Any, actions: Array) -> tuple[Any, Prediction]:
        state, prediction = super().step(np.hsplit(state, [-CONTEXT_WORDS]), actions)
        return np.hstack(state), prediction


def rollout_model(rules: Rules) -> RolloutModel:
    """The fastest rollout model that these rules allow."""
    return CompiledRolloutModel(rules) if isinstance(rules, CompiledRules) else RolloutModel(rules)

"""A game's real rules as a `Model`. Its observations are `Positions`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from lightsearch.games.episodes import signs
from lightsearch.games.rules import CHANCE, OVER, Positions, Rules
from lightsearch.jit import Array, inlined, kernel, mix
from lightsearch.mcts import Prediction

# A node's context is four int64 words: whose value it holds, its path's seed, the bits of the first player's
# return so far, and the moves made.
OWNER, SEED, RETURNS, PLIES, CONTEXT_WORDS = range(5)


@inlined
def cross_edge(context: Array, action: int, player: int, returns: float) -> tuple[float, float]:
    """Turn a parent's context into its child's, in place, and return the edge's reward and discount."""
    mover = context[OWNER]
    reward = (returns - np.int64(context[RETURNS]).view(np.float64)) * (1 - 2 * mover)
    context[OWNER] = player if player >= 0 else mover
    context[PLIES] += 1
    context[SEED] = mix(context[SEED], action)
    context[RETURNS] = np.float64(returns).view(np.int64)
    return reward, 0.0 if player == OVER else 1.0 if context[OWNER] == mover else -1.0


@kernel
def _cross_edges(contexts: Array, actions: Array, player: Array, returns: Array, out: Array) -> None:
    for b in range(len(contexts)):
        out[0, b], out[1, b] = cross_edge(contexts[b], actions[b], player[b], returns[b])


def root_contexts(positions: Positions, seeds: Any) -> Array:
    contexts = np.empty((len(positions), CONTEXT_WORDS), np.int64)
    contexts[:, OWNER], contexts[:, SEED] = positions.player == 1, seeds
    contexts[:, RETURNS], contexts[:, PLIES] = positions.returns.view(np.int64), positions.plies
    return contexts


class RulesModel(ABC):
    """Signs, rewards, masks and dice. A subclass says how good the positions are."""

    exact = True
    seeded = True
    observes = True

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.value_range = rules.return_range
        self.game_identity = rules.identity

    @abstractmethod
    def _judge(self, positions: Positions, contexts: Array) -> tuple[Array, Array]:
        """Logits [B, W], and the value [B] still to come for each context's owner."""

    def _predict(self, positions: Positions, contexts: Array) -> Prediction:
        prediction = Prediction(*self._judge(positions, contexts), legal=positions.legal)
        if self.rules.num_outcomes:
            prediction.chance = positions.player == CHANCE
            with np.errstate(divide="ignore"):
                prediction.logits[prediction.chance] = np.log(positions.odds[prediction.chance])
        return prediction

    def start(self, positions: Positions, seeds: Any = 0) -> tuple[Any, Prediction]:
        self.rules.require_own(positions)
        contexts = root_contexts(positions, seeds)
        return (positions.states, contexts), self._predict(positions, contexts)

    def state_key(self, state: Any) -> Any:
        """Return the game's states and move counts, without the seeds."""
        return state[0], state[1][:, PLIES]

    def _own_state(self, state: Any) -> Any:
        return state[0][0]

    def render(self, state: Any) -> str:
        return self.rules.render(self._own_state(state))

    def move_name(self, state: Any, action: int) -> str:
        return self.rules.move_name(self._own_state(state), action)

    def step(self, state: Any, actions: Array) -> tuple[Any, Prediction]:
        return self._arrive(*self._move(state, actions))

    def _move(self, state: Any, actions: Array) -> tuple[Positions, Array, Array]:
        """The rules' part of a step: the positions, their contexts, and the rewards and discounts [2, R]."""
        states, contexts = state[0].copy(), state[1].copy()
        positions = self.rules.advance(states, contexts[:, PLIES] + 1, actions, self.observes)
        edges = np.empty((2, len(positions)), np.float32)
        _cross_edges(contexts, np.asarray(actions, np.int64), positions.player, positions.returns, edges)
        return positions, contexts, edges

    def _arrive(self, positions: Positions, contexts: Array, edges: Array) -> tuple[Any, Prediction]:
        prediction = self._predict(positions, contexts)
        prediction.reward, prediction.discount = edges
        return (positions.states, contexts), prediction


class NetworkModel(RulesModel):
    """AlphaZero's model: the rules, and an `Evaluator` for priors and values.

    The network sees only positions where a player is to move. A chance node is valued by one drawn outcome.
    """

    def __init__(self, rules: Rules, evaluator: Callable[[Array, Array], tuple[Array, Array]]) -> None:
        super().__init__(rules)
        self.evaluator = evaluator

    def load(self, weights: dict[str, Any]) -> None:
        self.evaluator.load(weights)  # type: ignore[attr-defined]

    def _judge(self, positions: Positions, contexts: Array) -> tuple[Array, Array]:
        if not self.rules.num_outcomes:
            return self.evaluator(positions.observation, positions.player >= 0)
        rolled = positions[np.arange(len(positions))]
        self.rules.roll_dice(rolled, contexts[:, SEED])
        logits, value = self.evaluator(rolled.observation, rolled.player >= 0)
        first_players = rolled.returns - positions.returns + signs(rolled.player == 1) * value
        padding = (0, 0), (0, self.rules.width - self.rules.num_actions)
        return np.pad(logits, padding), signs(contexts[:, OWNER]) * first_players

"""DeepSearch's frontier on a puzzle: reach a number from 1 by adding 3, doubling or subtracting 1.

python examples/frontier_on_a_puzzle.py
"""

import numpy as np

from lightsearch.mcts import Frontier, ModelSampler, Prediction

MOVES = ("+3", "*2", "-1")


class ReachTheNumber:
    """An ordinary `Model`, which PUCT could search too. A state is [number, target]."""

    def start(self, targets):
        return self._predict(np.stack([np.ones_like(targets), targets], axis=1))

    def step(self, state, actions):
        number, target = state.T
        return self._predict(np.stack([np.choose(actions, [number + 3, number * 2, number - 1]), target], axis=1))

    def _predict(self, state):
        number, target = state.T
        solved = number == target
        logits = np.stack([number < target, 2 * number <= target + 2, number > target], axis=1) * 2.0  # a rough guide
        return state, Prediction(logits, value=np.zeros(len(state)), reward=solved * 1.0, discount=0.9 * ~solved)


targets = np.array([23, 57, 100])
result = Frontier(block=2, tokens=3000).search(ModelSampler(ReachTheNumber(), max_steps=10), targets, seed=0)
for target, best in zip(targets, result.best, strict=True):
    print(target, "solved:" if best.finished else "not solved:", 1, *(MOVES[move] for move in best.tokens))

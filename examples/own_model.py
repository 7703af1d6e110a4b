"""Search a model of your own: Nim. Take 1 to 3 sticks; whoever takes the last one wins."""

import numpy as np

from lightsearch.mcts import PUCT, Gumbel, Prediction


class Nim:
    exact = True  # these are the real rules, so search may prove results
    value_range = (-1, 1)

    def start(self, sticks):
        return sticks, Prediction(
            logits=np.zeros((len(sticks), 3)),
            value=np.zeros(len(sticks)),
            reward=sticks == 0,  # for the player who just moved
            discount=np.where(sticks == 0, 0, -1),  # the game ends, or the turn passes
            legal=np.arange(1, 4) <= sticks[:, None],
        )

    def step(self, sticks, actions):
        return self.start(sticks - actions - 1)


if __name__ == "__main__":
    heaps = np.array([5, 6, 7, 10])
    for policy in (PUCT(simulations=500), Gumbel(simulations=500)):
        result = policy.search(Nim(), heaps, seed=0)
        print(type(policy).__name__, "takes", result.action + 1, "value", result.value, "proven", result.proven)
    print("Best line from 10 sticks:", [action + 1 for action in result.tree(3).principal_line()])

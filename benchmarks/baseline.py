"""Is the opponent mcts:N as strong as OpenSpiel's MCTSBot with N rollouts (UCT constant 2, solver on)?

python benchmarks/baseline.py connect_four 1000 --games 1000
"""

import argparse

import numpy as np
import pyspiel

from lightsearch.evaluation.match import play_match
from lightsearch.evaluation.players import baseline
from lightsearch.games import Positions, make_rules


def compare(name, rollouts, games):
    """The match runs on OpenSpiel's rules, and our side replays each position on the compiled ones."""
    rules, theirs = make_rules(name), make_rules(f"openspiel:{name}")
    ours, game = baseline(f"mcts:{rollouts}", rules), theirs.game.game
    bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, rollouts, 1000, True, 0, False)

    def our_moves(positions: Positions, seeds):
        return ours(rules.replay([state.history() for state in positions.states]), seeds)

    return play_match(theirs, our_moves, lambda p, _: np.array([bot.step(state) for state in p.states]), games, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("game")
    parser.add_argument("rollouts", type=int)
    parser.add_argument("--games", type=int, default=200)
    options = parser.parse_args()
    result = compare(options.game, options.rollouts, options.games)
    print("mcts:{} scores {:.3f} ({:.3f} to {:.3f})".format(options.rollouts, result.score, *result.score_interval))

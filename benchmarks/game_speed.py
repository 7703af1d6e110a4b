"""Rollout MCTS beside OpenSpiel's C++ bot, and game steps beside Pgx.

python benchmarks/game_speed.py
"""

import jax
import numpy as np
import pgx
import pyspiel
from workloads import seconds_per_call

from lightsearch.evaluation.players import rollout_policy
from lightsearch.games import Episodes, make_rules
from lightsearch.games.rules import sample
from lightsearch.world_models import rollout_model

ROLLOUTS = 1000


def openings(rules, count, length):
    episodes = Episodes(rules, [[]] * count, np.random.default_rng(0))
    episodes.restart(np.arange(count), np.full(count, length))
    return episodes


def openspiel_bot(game, rollouts, seed=0):
    return pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, rollouts, 1000, True, seed, False)


def openspiel_state(game, moves):
    state = game.new_initial_state()
    for move in moves:
        state.apply_action(move)
    return state


def compare_rollouts(name):
    """One position at a time, on one thread, with both solvers on. Only simulations that ran are counted."""
    rules, game = make_rules(name), pyspiel.load_game(name)
    episodes, policy, model = openings(rules, 8, 4), rollout_policy(ROLLOUTS), rollout_model(rules)
    positions = [episodes.positions[i : i + 1] for i in range(8)]
    states, bot = [openspiel_state(game, moves) for moves in episodes.moves], openspiel_bot(game, ROLLOUTS)
    searches = (
        lambda: sum(int(policy.search(model, position, seed=0).visits.sum()) for position in positions),
        lambda: sum(bot.mcts_search(state).explore_count for state in states),
    )
    ours, theirs = (search() / seconds_per_call(search, 1.0) for search in searches)
    print(f"{name:13} lightsearch {ours:11,.0f}   OpenSpiel {theirs:9,.0f}   {ours / theirs:5.1f}x")


def compare_steps(name, batch, length):
    """One move in each of `batch` games that are `length` random moves old."""
    rules, env = make_rules(name), pgx.make(name)
    episodes = openings(rules, batch, length)
    actions = sample(episodes.positions.legal, np.arange(batch))
    step, state = jax.jit(jax.vmap(env.step)), jax.vmap(env.init)(jax.random.split(jax.random.key(0), batch))
    for ply in range(length):
        moves = np.array([game[min(ply, len(game) - 1)] for game in episodes.moves], np.int32)
        stepped, playing = step(state, moves), episodes.positions.plies > ply
        state = jax.tree.map(lambda new, old, on=playing: jax.numpy.where(on, new.T, old.T).T, stepped, state)
    assert np.array_equal(state.legal_action_mask, episodes.positions.legal)
    on_device = jax.numpy.asarray(actions)
    theirs = batch / seconds_per_call(lambda: jax.block_until_ready(step(state, on_device)))
    ours = batch / seconds_per_call(lambda: rules.step(episodes.positions, actions))
    print(f"{name:13} batch {batch:5}   lightsearch {ours:12,.0f}   Pgx {theirs:12,.0f}   {ours / theirs:5.1f}x")


if __name__ == "__main__":
    print("Simulations per second")
    for name in ("connect_four", "othello"):
        compare_rollouts(name)
    print("\nSteps per second, with mask and observation")
    for name, length in (("tic_tac_toe", 3), ("connect_four", 10), ("othello", 20)):
        for batch in (1, 64, 1024, 16384):
            compare_steps(name, batch, length)

"""Search over real rules agrees with minimax."""

import numpy as np
import pytest
from models import ignorant_model, minimax
from own_games import Bets, CompiledBets, Cycle, Nim
from shared_data import shared

from lightsearch.evaluation.match import play_match
from lightsearch.evaluation.players import SearchPlayer, rollout_policy
from lightsearch.games import Episodes, make_rules
from lightsearch.games.episodes import signs
from lightsearch.mcts import PUCT, Gumbel
from lightsearch.world_models import rollout_model
from lightsearch.world_models.rollouts import RolloutModel

BOTH = pytest.mark.parametrize("rule", [PUCT, Gumbel])


@pytest.mark.parametrize(
    ("policy", "make_model"),
    [
        *((PUCT(5000, prove=prove), model) for prove in (True, False) for model in (rollout_model, ignorant_model)),
        (Gumbel(5000), ignorant_model),
        # At its default scale Gumbel never returns to a move that once looked bad, unless a proof sends it there.
        (Gumbel(5000, prove=False, c_scale=0.01, rescale=False), ignorant_model),
    ],
)
def test_search_plays_tic_tac_toe_as_minimax_does(policy, make_model):
    rules = make_rules("tic_tac_toe")
    solve, games = minimax(rules), Episodes(rules, [[]] * 100, np.random.default_rng(0))
    games.restart(np.arange(100), 2 + np.arange(100) % 5)
    result = policy.search(make_model(rules), games.positions, seed=0)
    truth = np.array([solve(tuple(moves)) for moves in games.moves])
    assert [solve((*moves, action)) for moves, action in zip(games.moves, result.action, strict=True)] == truth.tolist()
    assert np.array_equal(result.value[result.proven], (truth * signs(games.positions.player))[result.proven])
    assert result.proven.mean() > 0.7 if policy.prove else not result.proven.any()


@BOTH
@pytest.mark.parametrize("prove", [True, False])
def test_signs_follow_the_player_when_one_moves_twice(rule, prove):
    pytest.importorskip("pyspiel")
    rules = make_rules("openspiel:dots_and_boxes(num_rows=1,num_cols=2)")
    result = rule(500, prove=prove).search(rollout_model(rules), rules.replay([[0, 1, 2, 4]]), seed=0)
    assert result.action[0] == 5


def test_proofs_match_the_connect_four_solver():
    lines = [line.split() for line in shared("connect-four/Test_L3_R1").read_text().splitlines()]
    rules, scores = make_rules("connect_four"), np.sign([int(line[1]) for line in lines])
    positions = rules.replay([[int(column) - 1 for column in line[0]] for line in lines])
    result = rollout_policy(5000).search(rollout_model(rules), positions, seed=0)
    played = np.sign([int(line[2 + action]) for line, action in zip(lines, result.action, strict=True)])
    assert result.proven.mean() > 0.9
    assert np.array_equal(result.value[result.proven], scores[result.proven])
    assert np.array_equal(played[result.proven], scores[result.proven])


@BOTH
@pytest.mark.parametrize("game", [Bets, CompiledBets])
@pytest.mark.parametrize("make_model", [rollout_model, ignorant_model])
def test_chance_is_valued_at_its_expectation(rule, game, make_model):
    rules = make_rules(game)
    policy = PUCT(3000, bounds=(0, 1000), c1=5) if rule is PUCT else Gumbel(3000, c_scale=1e-6, rescale=False)
    result = policy.search(make_model(rules), rules.start(), seed=0)
    assert (result.action[0], result.proven[0], result.value[0]) == (1, True, pytest.approx(900))


@pytest.mark.parametrize("game", ["connect_four", "othello", CompiledBets])
def test_compiled_rollouts_equal_stepped_ones(game):
    rules = make_rules(game)
    compiled, stepped, by_its_own_step = rollout_model(rules), RolloutModel(rules), rollout_model(rules)
    by_its_own_step.compiled_step = None
    values = [
        PUCT(60, leaves=1).search(model, rules.start(4), seed=1).q for model in (compiled, stepped, by_its_own_step)
    ]
    assert values[0] == pytest.approx(values[1], rel=1e-5) and np.array_equal(values[1], values[2])


def test_rollouts_differ_by_seed():
    rules = make_rules(Nim, sticks=40)
    assert len(np.unique(PUCT(20).search(rollout_model(rules), rules.start(8), seed=0).q, axis=0)) > 4


def test_a_cycling_game_is_searched_and_ends_at_its_move_limit():
    rules = make_rules(Cycle)
    assert PUCT(2000).search(rollout_model(rules), rules.start(), seed=0).visits.sum() == 2000
    player = SearchPlayer(PUCT(4), rollout_model(rules))
    match = play_match(rules, player, player, 2, seed=0)
    assert [len(moves) for moves in match.moves] == [30, 30] and match.score == 0.5


@pytest.mark.parametrize(("game", "limit", "value"), [(Nim, 3, 0), (Nim, 5, 1), (Bets, 2, 300), (CompiledBets, 2, 300)])
def test_proofs_respect_the_move_limit(game, limit, value):
    rules = make_rules(type("Short", (game,), {"max_moves": limit}))
    result = PUCT(3000, c1=50).search(rollout_model(rules), rules.start(), seed=0)
    assert result.proven[0] and result.value[0] == pytest.approx(value)

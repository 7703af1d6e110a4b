"""Training makes agents better, on real parts."""

import numpy as np
import pytest
from own_games import Bets, Net, Nim

import lightsearch
from lightsearch.evaluation.exhaustive import losing_lines
from lightsearch.evaluation.players import SearchPlayer

QUICK = {"threads": 1, "quiet": True, "strength_share": 0}


def lines_lost(agent):
    return losing_lines(agent.rules, SearchPlayer(agent.policy_with(prove=False), agent.model, 16))[0]


def test_tic_tac_toe_is_learned_to_perfection(tic_tac_toe):
    assert lines_lost(lightsearch.train("tic_tac_toe", budget={"steps": 0}, **QUICK).agent()) > 20
    assert lines_lost(tic_tac_toe.agent()) == 0


def test_connect_four_improves_within_seconds():
    runs = [lightsearch.train("connect_four", budget={"steps": steps}, **QUICK) for steps in (0, 150_000)]
    assert lightsearch.evaluate(runs[1], opponent=runs[0], simulations=8, episodes=100)["score"] > 0.8


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"search": "puct"},
        {"selfplay": {"full_share": 0.5}},
        {"network": Net, "learner": {"learning_rate": 0.02}},
    ],
    ids=["defaults", "puct", "playout cap", "own network"],
)
def test_the_network_alone_learns_a_users_nim(settings):
    agent = lightsearch.train(env=Nim, budget={"steps": 12_000}, **QUICK, **settings).agent()
    heaps = np.array([10, 9, 7, 6, 5, 3])
    result = agent.analyse([[0] * (10 - heap) for heap in heaps], simulations=0)
    assert (result.action + 1).tolist() == (heaps % 4).tolist()
    assert (result.value > 0.5).all()


def test_a_game_for_one_with_dice_and_large_returns_is_learned():
    run = lightsearch.train(env=Bets, budget={"steps": 12_000}, **QUICK)
    result = run.agent().analyse([[], [0], [0, 0]], simulations=0)
    assert result.action.tolist() == [1, 1, 1]
    assert result.value == pytest.approx([900, 600, 300], rel=0.2)
    report = lightsearch.evaluate(run, code=Bets, episodes=400)
    assert report["mean_return"] == pytest.approx(900, rel=0.15) and "score" not in report


def test_a_convolutional_network_learns_an_openspiel_game():
    pytest.importorskip("pyspiel")
    run = lightsearch.train(env="openspiel:hex(board_size=4)", budget={"steps": 10_000}, **QUICK)
    assert type(run.agent().network).__name__ == "ResNet"
    assert lightsearch.evaluate(run, opponent="random", simulations=0, opening=0)["score"] > 0.85

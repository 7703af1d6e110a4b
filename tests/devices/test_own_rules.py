"""A user's compiled game is the same game on a GPU, or else it is searched on the CPU."""

import numba
import numpy as np
import pytest

import lightsearch
from lightsearch.errors import NotFiniteError
from lightsearch.games import make_rules
from lightsearch.games.tic_tac_toe import TicTacToe
from lightsearch.jit import with_bounds_checks
from lightsearch.mcts import PUCT
from lightsearch.world_models import MLP, DeviceRulesModel, Evaluator
from lightsearch.world_models.device_rules_model import UnfitRulesError


@numba.njit("int64(uint64)")
def top_bits(word):
    return word >> 61


@numba.njit(locals={"low": numba.uint8})
def low_byte(word):
    low = word
    return low


def returning(function):
    return type("Own", (TicTacToe,), {"returns": staticmethod(numba.njit(function))})


def on(device, game):
    rules = make_rules(game)
    return rules, DeviceRulesModel(rules, Evaluator(MLP(rules.observation_shape, 9, 16, 0), rules, device))


def test_declared_types_hold_under_bounds_checks():
    assert with_bounds_checks(numba.njit(lambda x: (top_bits(x), low_byte(x))))(-1) == (7, 255)


def test_a_declared_signature_converts_arguments_on_the_device_too(device):
    rules, model = on(device, returning(lambda state: state[1] * top_bits(-1 - state[0]) / 7))
    assert PUCT(30).search(model, rules.replay([[0, 3, 1, 4]]), seed=0).value[0] == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda state: float(np.array([state[1], 0]).sum()),
        lambda state: float(np.sign(state[1])),
        lambda state: float(state[1] * low_byte(257)),
    ],
)
def test_a_game_that_does_not_compile_is_searched_on_the_cpu(gpu, function, tmp_path):
    settings = {"device": gpu.type, "resident": True, "out": tmp_path, "budget": {"steps": 1}, "quiet": True}
    with pytest.warns(UserWarning, match="search stays on the CPU, since tic_tac_toe does not compile"):
        run = lightsearch.train(env=returning(function), **settings)
    assert run.steps and "search on cpu" in (tmp_path / "system.json").read_text()


def test_rules_that_differ_on_the_device_are_refused(gpu):
    rules, _ = on(gpu, TicTacToe)
    rules.callees["_returns"] = numba.njit(lambda state: -1.0 * state[1])
    with pytest.raises(UnfitRulesError, match=r"returns\(\) gives something else"):
        DeviceRulesModel(rules, Evaluator(MLP(rules.observation_shape, 9, 16, 0), rules, gpu))


def test_an_error_in_a_game_is_not_lost(gpu):
    def returns(state):
        if state[2] == 1 << 20:
            raise ValueError("my bug")
        return float(state[1])

    rules, model = on(gpu, returning(returns))
    (positions := rules.start(1)).states[0, 3] = 1 << 20
    with pytest.raises(NotFiniteError, match="the game raised an error"):
        PUCT(5).search(model, positions, seed=0)

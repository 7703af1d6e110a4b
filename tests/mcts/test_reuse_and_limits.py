"""Search refuses foreign subtrees, foreign positions and overflowing values, and `q` holds only estimates."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from models import Fixed, RandomTree, ignorant_model
from optional_dependencies import skip_without_extra
from own_games import Bets, Nim

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.games import TicTacToe, make_rules
from lightsearch.mcts import PUCT, Gumbel, Prediction
from lightsearch.training.collector import search_targets
from lightsearch.world_models import rollout_model

POLICIES = [PUCT(40), PUCT(40, bounds="tree", unvisited="parent"), Gumbel(40), Gumbel(40, rescale=False)]


class Heap:
    """A state without `__eq__`."""

    def __init__(self, size):
        self.size = int(size)
        self.owner = self


@dataclasses.dataclass
class ArrayHeap:
    """A state whose `__eq__` raises."""

    cells: np.ndarray


def create_object_array(items):
    return np.fromiter(items, object)


# name -> (encode, decode)
ENCODINGS = {
    "array": (np.asarray, np.asarray),
    "large floats": (lambda sizes: np.float32(sizes + 10**7), lambda state: state.astype(int) - 10**7),
    "tensor": (lambda sizes: torch.tensor(sizes, dtype=torch.bfloat16), lambda state: state.long().numpy()),
    "nested": (lambda sizes: {"a": (np.ones(len(sizes)), sizes)}, lambda state: state["a"][1]),
    "objects": (lambda sizes: create_object_array(map(Heap, sizes)), lambda state: np.array([x.size for x in state])),
    "dataclass": (
        lambda sizes: create_object_array(ArrayHeap(np.full(2, size)) for size in sizes),
        lambda state: np.array([heap.cells[0] for heap in state]),
    ),
}


class NimModel:
    exact = True
    value_range = (-1, 1)

    def __init__(self, encoding="array", final_reward=1):
        self.encode, self.decode = ENCODINGS[encoding]
        self.final_reward = final_reward

    def start(self, sizes):
        legal = np.arange(1, 4) <= sizes[:, None]
        rewards = self.final_reward * (sizes == 0)
        prediction = Prediction(np.zeros(legal.shape), np.zeros(len(sizes)), rewards, -1.0 * (sizes > 0), legal)
        return self.encode(sizes), prediction

    def step(self, state, actions):
        return NimModel.start(self, self.decode(state) - np.asarray(actions) - 1)


class SeededNimModel(NimModel):
    seeded = True

    def start(self, sizes, seeds):
        return (sizes, seeds), super().start(sizes)[1]

    def step(self, state, actions):
        return self.start(state[0] - actions - 1, state[1] // 2 + actions)


@pytest.mark.parametrize("create_model", [*(lambda name=name: NimModel(name) for name in ENCODINGS), SeededNimModel])
def test_reuse_accepts_own_position_and_refuses_another(create_model):
    subtrees = PUCT(500).search(create_model(), np.array([9, 9]), seed=0).advance(np.array([0, 0]))
    result = PUCT(500).search(create_model(), np.array([8, 8]), seed=1, reuse=subtrees)
    assert result.value.tolist() == [-1, -1]
    with pytest.raises(InputError, match="root 1 was grown from another position"):
        PUCT(500).search(create_model(), np.array([8, 9]), seed=1, reuse=subtrees)


def test_reuse_ignores_roots_whose_subtree_was_dropped():
    subtrees = PUCT(500).search(NimModel(), np.array([9, 9]), seed=0).advance(np.array([0, -1]))
    assert PUCT(500).search(NimModel(), np.array([8, 7]), seed=0, reuse=subtrees).value.tolist() == [-1, 1]


def test_reuse_refuses_same_state_under_other_rules():
    subtrees = PUCT(500).search(NimModel(), np.array([9]), seed=0).advance(np.array([0]))
    with pytest.raises(InputError, match="another model, whose rewards differ"):
        PUCT(500).search(NimModel(final_reward=-1), np.array([8]), seed=0, reuse=subtrees)


@pytest.mark.parametrize("create_model", [rollout_model, ignorant_model])
@pytest.mark.parametrize("game", ["connect_four", Nim, "openspiel:connect_four"])
def test_reuse_compares_positions_of_real_rules(game, create_model):
    skip_without_extra(str(game))
    rules = make_rules(game)
    subtrees = PUCT(100).search(create_model(rules), rules.start(), seed=0).advance(np.array([1]))
    result = PUCT(10).search(create_model(make_rules(game)), rules.replay([[1]]), seed=5, reuse=subtrees)
    assert result.visits.sum() > 10 or result.proven[0]
    for moves in ([0], [], [1, 1]):
        with pytest.raises(InputError, match="another position"):
            PUCT(10).search(create_model(rules), rules.replay([moves]), seed=5, reuse=subtrees)


def test_reuse_requires_chance_outcome():
    rules = make_rules(Bets)
    model = rollout_model(rules)
    subtrees = PUCT(30).search(model, rules.start(), seed=0).advance(np.array([1]))
    PUCT(5).search(model, rules.replay([[1, 0]]), seed=0, reuse=subtrees.advance(np.array([0])))
    with pytest.raises(InputError, match="chance outcomes included"):
        PUCT(5).search(model, rules.replay([[1, 0]]), seed=0, reuse=subtrees)


MisereNim = type("Nim", (Nim,), {"returns": lambda self, state: -Nim.returns(self, state)})


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (("tic_tac_toe", {}), ("connect_four", {})),
        (("gomoku", {"size": 5, "connect": 3}), ("gomoku", {"size": 5, "connect": 4})),
        ((Nim, {}), (MisereNim, {})),
        ((Nim, {}), (Nim, {"sticks": 11})),
        (("openspiel:tic_tac_toe", {}), ("openspiel:misere(game=tic_tac_toe())", {})),
    ],
)
def test_positions_of_another_game_are_refused(own, other):
    skip_without_extra(str(own[0]))
    rules = make_rules(own[0], **own[1])
    positions = make_rules(other[0], **other[1]).start()
    with pytest.raises(InputError, match="these positions belong to"):
        PUCT(5).search(rollout_model(rules), positions, seed=0)
    with pytest.raises(InputError, match="these positions belong to"):
        rules.step(positions, [0])


class HashedNim(Nim):
    def __init__(self):
        super().__init__()
        self.hash_keys = np.random.default_rng().integers(2**62, size=11)


class LimitedNim(Nim):
    def __init__(self, limit):
        super().__init__()
        self._limit = limit

    def legal(self, state):
        return super().legal(state)[: self._limit]


def create_limited_nim_class(limit):
    return type("LimitedNim", (Nim,), {"legal": lambda self, state: Nim.legal(self, state)[:limit]})


def create_nim_class(max_moves):
    return type("Nim", (Nim,), {"max_moves": max_moves})


@pytest.mark.parametrize("create_game", [LimitedNim, create_limited_nim_class, create_nim_class])
def test_positions_of_game_with_other_private_parameters_are_refused(create_game):
    rules = make_rules(create_game(2))
    rules.step(make_rules(create_game(2)).start(), [0])
    with pytest.raises(InputError, match="these positions belong to"):
        rules.step(make_rules(create_game(3)).start(), [0])


def test_positions_of_equal_game_are_accepted():
    make_rules(HashedNim).step(make_rules(HashedNim).start(), [0])
    make_rules(TicTacToe()).step(make_rules("tic_tac_toe").start(), [0])
    make_rules(Nim, sticks=10).step(make_rules(Nim).start()[:1], [0])
    skip_without_extra("openspiel:")
    make_rules("openspiel:hex(board_size=11)").step(make_rules("openspiel:hex").start(), [0])


@given(st.sampled_from(POLICIES), st.floats(0, 38.5), st.integers(0, 99))
def test_large_values_give_finite_result_or_error(policy, exponent, seed):
    model = RandomTree(seed)
    model.value = model.value * np.float32(10**exponent)
    model.reward = model.reward * 10**exponent
    try:
        result = policy.search(model, [0], seed=0)
    except NotFiniteError as error:
        assert exponent > 30 and "above 1e+31" in str(error)
    else:
        assert np.isfinite([*result.value, *result.completed_q[0]]).all()
        assert result.policy.sum() == pytest.approx(1, abs=1e-5)
        assert result.visits.sum() == policy.simulations


@pytest.mark.parametrize(
    "fields", [{"reward": 9e30}, {"value": 1.0, "discount": 1e20}, {"value": 2e38, "reward": -2e38}]
)
def test_overflowing_return_is_refused(fields):
    with pytest.raises(NotFiniteError, match="above 1e"):
        PUCT(40).search(Fixed([0], **fields), [0], seed=0)


def test_gumbel_spends_its_budget_when_sibling_values_are_large_and_equal():
    for seed in range(100):
        model = RandomTree(seed)
        model.value = model.value * np.float32(1e8)
        model.reward = model.reward * 1e8
        assert Gumbel(40).search(model, [0], seed=0).visits.sum() == 40


def test_extreme_finite_logits_are_accepted():
    assert PUCT(5).search(Fixed([-3e38, 3e38]), [0], seed=0).action[0] == 1


def test_overflowing_bounds_are_refused():
    with pytest.raises(InputError, match="bounds must lie within"):
        PUCT(bounds=(-3e38, 3e38))


@given(st.sampled_from(POLICIES), st.integers(0, 6), st.integers(0, 999))
def test_q_argmax_is_best_visited_action_when_rewards_are_costs(policy, simulations, seed):
    model = RandomTree(seed, width=5)
    model.reward -= 10
    model.discount = np.abs(model.discount)
    result = policy.search(model, [0], seed=seed, simulations=simulations)
    assert model.legal[0, result.q.argmax()]
    assert np.array_equal(np.isfinite(result.q), result.visits > 0)
    if simulations:
        assert result.q.max() == pytest.approx(max(child.q for child in result.tree(0).children))


def test_training_targets_use_completed_q_and_respect_replaced_q():
    model = RandomTree(3, width=5)
    result = Gumbel(2, considered=2).search(model, [0], seed=0)
    value = search_targets(result, model, 5, result.action)["value"]
    assert value == np.einsum("ba,ba->b", result.policy, result.completed_q)
    replaced = dataclasses.replace(result, q=np.full_like(result.q, 7))
    assert search_targets(replaced, model, 5, result.action)["value"] == pytest.approx(7)
    minimal = SimpleNamespace(policy=result.policy, q=np.where(result.visits, 3, result.q))
    assert search_targets(minimal, model, 5, result.action)["value"] == pytest.approx(3)


@given(st.integers(0, 999))
def test_principal_line_starts_with_sampled_action(seed):
    result = PUCT(20, temperature=5).search(RandomTree(seed), [0], seed=seed)
    assert result.tree(0).principal_line()[0] == result.action[0]

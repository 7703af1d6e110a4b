"""A tree on a device comes out as it does on the host."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import RandomTree, Tables
from torch import nn

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.games import Episodes, make_rules
from lightsearch.mcts import PUCT, Gumbel, Prediction, Sampled
from lightsearch.world_models import MLP, DeviceRulesModel, Evaluator, NetworkModel

POLICIES = [
    PUCT(24, leaves=1),
    PUCT(24, noise=0.25, temperature=1, bounds="tree", virtual_loss=1),
    PUCT(24, leaves=5, max_depth=2),
    Gumbel(24, noise=1),
    Gumbel(24, considered=3, whole_rounds=False, rescale="range"),
]


def assert_same(ours, theirs):
    for root in range(len(theirs.value)):
        shapes = [
            [(node.index, node.visits, node.proven) for node in each.tree(root).walk()] for each in (ours, theirs)
        ]
        assert shapes[0] == shapes[1]
    for name in ("action", "policy", "value", "q", "visits", "proven"):
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-3, atol=1e-3)


@settings(max_examples=25)
@given(st.sampled_from(POLICIES), st.integers(0, 999), st.sampled_from([0, 0.3]), st.booleans(), st.booleans())
def test_masks_chance_and_proofs_give_the_hosts_trees(device, policy, seed, chance, rewards, exact):
    tree, roots = RandomTree(seed, chance=chance, rewards=rewards, exact=exact), np.arange(4)
    options = {"seed": seed, "simulations": [24, 0, 7, 16]}
    assert_same(policy.search(Tables.of(tree, device), roots, **options), policy.search(tree, roots, **options))


def test_subtrees_are_reused_and_the_earlier_result_stays(device):
    tree, policy, results = RandomTree(3, depth=5, exact=True), PUCT(30), []
    for model in (Tables.of(tree, device), tree):
        first = policy.search(model, np.zeros(2, int), seed=0)
        results += first, policy.search(model, first.action + 1, seed=1, reuse=first.advance(first.action))
    assert results[1].tree(0).visits > 31
    assert_same(results[0], results[2])
    assert_same(results[1], results[3])


@pytest.mark.parametrize("sampling", [{}, {"choices": (2, 2), "wide_share": 0.3}, {"bounds": (-1, [1, 2])}])
def test_sampled_actions_give_the_hosts_trees(device, sampling):
    class Drift:
        def __init__(self, tree_on_device):
            self.tree_on_device, self.ramp = tree_on_device, torch.linspace(-1, 0.5, 4).to(device)

        def start(self, places):
            return places, Prediction(places.sin()[:, None] * self.ramp, places.cos(), discount=0.9)

        def step(self, places, actions):
            return self.start(places * 0.7 + (actions.reshape(len(places), -1) + 0.1).square().sum(1))

    places = torch.linspace(0.3, 2, 3).to(device)
    ours, theirs = (Gumbel(16).search(Sampled(Drift(on), 6, **sampling), places, seed=5) for on in (True, False))
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.actions, theirs.actions, atol=1e-5)
    np.testing.assert_allclose(
        *(torch.as_tensor(x.tree(0).children[0].action).cpu() for x in (ours, theirs)), atol=1e-5
    )


@pytest.mark.parametrize("name", ["tic_tac_toe", "connect_four", "othello", "gomoku", "game_2048"])
def test_compiled_games_step_on_the_device_as_on_the_host(device, name):
    rules = make_rules(name, **{"size": 5, "connect": 3} if name == "gomoku" else {})
    episodes = Episodes(rules, [[]] * 3, np.random.default_rng(0))
    episodes.restart(np.arange(3), np.array([2, 9, 57]))
    torch.manual_seed(0)
    network = MLP(rules.observation_shape, rules.num_actions, 16, 0)
    nn.init.normal_(network.head.weight, std=0.2)
    evaluator, policy = Evaluator(network, rules, device, "float32"), PUCT(24, noise=0.2)
    ours, theirs = (
        policy.search(kind(rules, evaluator), episodes.positions, seed=1) for kind in (DeviceRulesModel, NetworkModel)
    )
    assert_same(ours, theirs)
    assert all(
        result.tree(0).tellers()[0](result.tree(0)) == rules.render(episodes.positions.states[0])
        for result in (ours, theirs)
    )


class ThroughTheHost:
    """Its states are on the device, and all else is numpy's. `RandomTree` refuses any illegal move."""

    tree_on_device = exact = True

    def __init__(self, tree, device):
        self.tree, self.device = tree, device

    def _wrap(self, nodes, prediction):
        return {"node": torch.from_numpy(nodes).to(self.device)}, prediction

    def start(self, nodes):
        return self._wrap(*self.tree.start(nodes))

    def step(self, state, actions):
        return self._wrap(*self.tree.step(state["node"].numpy(force=True), actions.numpy(force=True)))


@pytest.mark.filterwarnings("ignore:going on without a CUDA graph, since aten")
def test_a_model_that_cannot_be_captured_still_runs_and_finished_trees_give_it_legal_moves(device):
    tree, options = RandomTree(1, depth=2, exact=True), {"seed": 0, "simulations": [60, 0, 60]}
    ours = PUCT().search(ThroughTheHost(tree, device), np.arange(3), **options)
    assert tree.calls == [3] * 60 and ours.proven.any()
    assert_same(ours, PUCT().search(tree, np.arange(3), **options))


def test_states_of_rare_types_are_stored(device):
    class Counting:
        tree_on_device = True

        def start(self, counts):
            return counts, Prediction(torch.zeros(len(counts), 1, device=device), counts.float())

        def step(self, counts, actions):
            return self.start((counts.long() + 1).to(torch.uint32))

    result = PUCT(5).search(Counting(), torch.zeros(1, dtype=torch.uint32).to(device), seed=0)
    assert [node.raw_value for node in result.tree(0).walk()] == list(range(6))


def test_a_state_that_widens_is_kept_whole(device):
    class Halving:
        tree_on_device = True

        def start(self, sizes):
            return sizes, Prediction(torch.zeros(len(sizes), 1, device=device), sizes)

        def step(self, sizes, actions):
            return self.start(sizes.double() / 2 if sizes.is_floating_point() else sizes / 2)

    result = PUCT(8).search(Halving(), torch.tensor([3]).to(device), seed=0)
    assert [node.state.item() for node in result.tree(0).walk()] == [3 / 2**depth for depth in range(9)]


@pytest.mark.parametrize(
    ("field", "node", "bad", "error", "words"),
    [
        ("logits", 0, np.nan, NotFiniteError, "start gave NaN or infinite logits$"),
        ("value", slice(1, None), np.inf, NotFiniteError, "step gave NaN or infinite value$"),
        ("reward", slice(1, None), np.nan, NotFiniteError, "step gave NaN or infinite reward$"),
        ("legal", 0, False, InputError, "no legal move"),
        ("chance", 0, True, InputError, "chance node"),
    ],
)
def test_faults_are_named(device, field, node, bad, error, words):
    getattr(tree := RandomTree(0), field)[node] = bad
    with pytest.raises(error, match=words):
        Gumbel(8).search(Tables.of(tree, device), np.zeros(2, int), seed=0)


def test_no_roots_give_an_empty_result(device):
    assert PUCT(8).search(Tables.of(RandomTree(0), device), np.zeros(0, int), seed=0).policy.shape == (0, 4)


def test_a_state_of_numpys_cannot_have_its_tree_on_a_device():
    (tree := RandomTree(0)).tree_on_device = True
    with pytest.raises(InputError, match="torch tensors alone"):
        PUCT(8).search(tree, np.zeros(1, int), seed=0)

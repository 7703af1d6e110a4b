"""Properties that hold for any model, rule and setting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import RandomTree

from lightsearch.mcts import PUCT, Gumbel

seeds = st.integers(0, 2**32)
common = {"simulations": st.integers(0, 80), "max_depth": st.none() | st.integers(1, 3)}
policies = st.builds(
    PUCT,
    **common,
    leaves=st.none() | st.integers(1, 6),
    virtual_loss=st.sampled_from([0, 1]),
    noise=st.sampled_from([0, 0.25]),
    temperature=st.sampled_from([0, 1]),
    bounds=st.sampled_from([None, "tree", (-3, 3)]),
) | st.builds(
    Gumbel,
    **common,
    considered=st.integers(1, 6),
    noise=st.sampled_from([0, 1]),
    rescale=st.booleans(),
    whole_rounds=st.booleans(),
)
models = st.builds(
    RandomTree,
    seeds,
    width=st.integers(2, 5),
    chance=st.sampled_from([0, 0.3]),
    rewards=st.booleans(),
    exact=st.booleans(),
)


def snapshot(root):
    return [(node.action, node.visits, node.value, node.state.item()) for node in root.walk()]


def check_tree(root, model, policy, reused_at_limit=False):
    """Proofs, and visits that ended at an earlier depth limit, are exempt from the sums."""
    depths = {0: 0}
    for node in root.walk():
        state, children = node.state.item(), node.children
        depths |= {child.index: depths[node.index] + 1 for child in children}
        assert depths[node.index] <= (policy.max_depth or 99)
        assert all(child.state.item() == state * model.width + child.action + 1 for child in children)
        assert node.terminal or np.array_equal(node.priors > 0, model.legal[state])
        if node.proven:
            assert node.terminal or node.value == pytest.approx(model.true_value(state), abs=1e-5)
        elif children and not reused_at_limit and not any(each.proven and each.children for each in node.walk()):
            assert node.visits == 1 + sum(child.visits for child in children)
            total = node.raw_value + sum(child.visits * child.q for child in children)
            assert node.value == pytest.approx(total / node.visits, abs=1e-4)


@given(models, policies, seeds)
def test_trees_are_consistent(model, policy, seed):
    roots = np.arange(3)
    result = policy.search(model, roots, seed=seed)
    assert result.policy.sum(1) == pytest.approx(1, abs=1e-5)
    assert not result.policy[~model.legal[roots]].any()
    assert (result.policy[roots, result.action] > 0).all()
    assert ((result.visits.sum(1) == policy.simulations) | result.proven).all()
    assert model.exact or not result.proven.any()
    for root in roots:
        check_tree(result.tree(root), model, policy)
        if result.proven[root]:
            assert model.true_q(root, result.action[root]) == pytest.approx(model.true_value(root), abs=1e-5)


@given(models, policies, seeds)
def test_a_root_does_not_depend_on_its_batch(model, policy, seed):
    budgets = [policy.simulations, 7, 30]
    together = policy.search(model, [0, 1, 2], seed=seed, simulations=budgets)
    for root in range(3):
        alone = policy.search(model, [root], seed=seed + root * 2**32, simulations=budgets[root])
        assert snapshot(alone.tree(0)) == snapshot(together.tree(root))
        assert alone.action[0] == together.action[root]
        assert np.array_equal(alone.policy[0], together.policy[root])


@given(models, policies, seeds)
def test_reuse_keeps_the_subtree_and_leaves_the_earlier_result_alone(model, policy, seed):
    model.exact = True
    first = policy.search(model, [0, 0], seed=seed)
    before = [snapshot(first.tree(root)) for root in range(2)]
    second = policy.search(model, first.action + 1, seed=seed, reuse=first.advance(first.action))
    assert before == [snapshot(first.tree(root)) for root in range(2)]
    for root, action in enumerate(first.action):
        kept = [below for child in first.tree(root).children if child.action == action for below in child.children]
        expected = sum(below.visits for below in kept) + policy.simulations
        assert second.proven[root] or second.visits[root].sum() == expected
        check_tree(second.tree(root), model, policy, policy.max_depth is not None)


@given(seeds, st.booleans(), st.sampled_from([PUCT(4000), PUCT(4000, leaves=4)]))
def test_ample_search_proves_the_minimax_value(seed, rewards, policy):
    model = RandomTree(seed, width=3, depth=3, rewards=False, exact=True, chance=0.3 * rewards)
    result = policy.search(model, [0], seed=seed)
    assert model.true_q(0, result.action[0]) == pytest.approx(model.true_value(0), abs=0.05)
    assert result.value[0] == pytest.approx(model.true_value(0), abs=0.05)

"""What each selection rule promises."""

import numpy as np
import pytest
from models import Fixed, RandomTree

from lightsearch.mcts import PUCT, Gumbel, Prediction

BOTH = pytest.mark.parametrize("policy", [PUCT(200), Gumbel(200)], ids=["puct", "gumbel"])


@BOTH
def test_a_huge_illegal_logit_does_not_drown_the_legal_ones(policy):
    result = policy.search(Fixed([200, 0, 1], legal=[False, True, True]), [0], seed=0)
    assert result.tree(0).priors == pytest.approx([0, 0.2689, 0.7311], abs=1e-4)
    assert all(node.action != 0 for node in result.tree(0).walk())


@pytest.mark.parametrize("width", [3, 18, 100, 1000])
def test_priors_are_the_softmax(width):
    logits = np.random.default_rng(width).normal(0, 5, width)
    priors = PUCT(0).search(Fixed(logits), [0], seed=0).tree(0).priors
    assert priors == pytest.approx(np.exp(logits) / np.exp(logits).sum(), rel=2e-5)


@pytest.mark.parametrize("rule", [PUCT, Gumbel])
def test_a_path_two_thousand_deep_needs_no_recursion(rule):
    result = rule(2000).search(Fixed([0], discount=-1), [0], seed=0)
    assert len(result.tree(0).principal_line()) == 2000


@BOTH
def test_the_depth_limit_spares_the_model(policy):
    model = Fixed([0, 0])
    result = type(policy)(200, max_depth=2).search(model, [0], seed=0)
    assert (sum(model.calls), result.visits.sum()) == (6, 200)


@pytest.mark.parametrize(("width", "calls"), [(16, 12), (7, 18)])
def test_a_halving_round_is_one_call(width, calls):
    model = Fixed(np.zeros(width))
    Gumbel(50).search(model, [0], seed=0)
    assert (len(model.calls), sum(model.calls)) == (calls, 50)


@pytest.mark.parametrize("whole_rounds", [False, True])
def test_sequential_halving_shares_the_budget(whole_rounds):
    result = Gumbel(16, whole_rounds=whole_rounds).search(Fixed([3, 2, 1, 0]), [0], seed=0)
    assert result.visits[0].tolist() == [6, 6, 2, 2]


def test_virtual_loss_fills_calls_with_distinct_leaves():
    model = Fixed(np.zeros(8))
    result = PUCT(64, leaves=8).search(model, [0], seed=0)
    assert model.calls == [8] * 8
    assert result.visits[0].tolist() == [8] * 8


def test_virtual_loss_spreads_the_leaves_of_a_call():
    def most_visits(virtual_loss):
        policy = PUCT(200, leaves=8, virtual_loss=virtual_loss, bounds=(-1, 1))
        return policy.search(Fixed([4, 0, 0], value=0.9), [0], seed=0).visits.max()

    assert most_visits(3) < most_visits(0)


def test_by_default_calls_widen_as_the_tree_grows():
    model = Fixed(np.zeros(8))
    PUCT(200).search(model, [0], seed=0)
    assert model.calls[:5] == [1] * 5 and max(model.calls) == 8 and sum(model.calls) == 200


def test_gumbel_rescales_completed_q_as_the_paper_does():
    model = RandomTree(3, width=5)
    model.legal[0] = True
    result = Gumbel(3, considered=3).search(model, [0], seed=0)
    root, visits = result.tree(0), result.visits[0]
    mean_q = np.average([child.q for child in root.children], weights=[child.prior for child in root.children])
    q = np.full(5, (root.raw_value + 3 * mean_q) / 4)
    q[visits > 0] = [child.q for child in root.children]
    improved = np.exp(model.logits[0] + (50 + visits.max()) * 0.1 * (q - q.min()) / np.ptp(q))
    assert result.completed_q[0] == pytest.approx(q, abs=1e-6)
    assert result.policy[0] == pytest.approx(improved / improved.sum(), abs=1e-5)


PRIOR = np.array([0.5, 0.3, 0.2])
MANY = np.zeros(4000, int)


def shares(actions):
    return np.bincount(actions, minlength=3) / len(actions)


def test_noise_is_off_unless_asked_for():
    for policy in (PUCT(9), Gumbel(9)):
        assert len(np.unique(policy.search(Fixed(np.log(PRIOR)), MANY, seed=0).policy, axis=0)) == 1


def test_gumbel_noise_samples_the_prior():
    assert shares(Gumbel(4, noise=1).search(Fixed(np.log(PRIOR)), MANY, seed=0).action) == pytest.approx(
        PRIOR, abs=0.03
    )


@pytest.mark.parametrize("alpha", [0.001, 0.3, 5])
def test_root_noise_is_dirichlet_over_legal_moves(alpha):
    model = Fixed([*np.log(PRIOR), 0], legal=[True, True, True, False])
    result = PUCT(0, noise=0.25, noise_alpha=alpha).search(model, MANY, seed=0)
    noise = (result.policy[:, :3] - 0.75 * PRIOR) / 0.25
    assert not result.policy[:, 3].any()
    assert noise.mean(0) == pytest.approx([1 / 3] * 3, abs=0.03)
    assert noise.var(0) == pytest.approx([2 / 9 / (3 * alpha + 1)] * 3, rel=0.1)


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_temperature_samples_from_powers_of_the_visits(temperature):
    result = PUCT(30, temperature=temperature).search(Fixed(np.log(PRIOR)), MANY, seed=0)
    weights = result.visits[0] ** (1 / temperature)
    assert shares(result.action) == pytest.approx(weights / weights.sum(), abs=0.03)


def test_ties_are_broken_at_random():
    assert shares(PUCT(1).search(Fixed([0, 0, 0]), MANY, seed=0).action) == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize("bounds", ["siblings", "tree"])
def test_adaptive_bounds_ignore_the_scale_of_rewards(bounds):
    small, large = RandomTree(0), RandomTree(0)
    large.reward, large.value = 1024 * large.reward, 1024 * large.value
    assert np.array_equal(*(PUCT(60, bounds=bounds).search(model, [0], seed=0).visits for model in (small, large)))


@pytest.mark.parametrize("declared", [False, True])
def test_gumbel_by_range_ignores_the_scale_of_rewards(declared):
    small, large = RandomTree(0), RandomTree(0)
    large.reward, large.value = 1024 * large.reward, 1024 * large.value
    if declared:
        small.value_range, large.value_range = (-4, 4), (-4096, 4096)
    policies = [Gumbel(60, rescale="range").search(model, [0], seed=0).policy for model in (small, large)]
    assert np.array_equal(*policies)
    assert np.array_equal(policies[0], Gumbel(60).search(small, [0], seed=0).policy) != declared


class Gamble:
    """Action 0 pays 0.5. Action 1 throws a die that pays 0 with probability 0.75, and 4 otherwise."""

    def start(self, paths):
        die = paths == 2
        return paths, Prediction(
            logits=np.where(die[:, None], np.log([0.75, 0.25]), 0),
            value=np.zeros(len(paths)),
            reward=0.5 * (paths == 1) + 4 * (paths == 6),
            discount=die,
            chance=die,
        )

    def step(self, paths, actions):
        return self.start(2 * paths + actions + 1)


@pytest.mark.parametrize("policy", [PUCT(2000, bounds=(0, 4)), PUCT(2000, bounds=(0, 4), leaves=4), Gumbel(2000)])
def test_chance_nodes_follow_their_probabilities(policy):
    result = policy.search(Gamble(), np.array([0]), seed=0)
    die = result.tree(0).children[1]
    assert die.chance and result.action[0] == 1
    assert die.children[1].visits / die.visits == pytest.approx(0.25, abs=0.01)
    assert die.q == pytest.approx(1, abs=0.02)


def test_gumbel_looks_further_when_all_its_candidates_are_refuted():
    model = RandomTree(0, rewards=False, exact=True)
    model.legal[0], model.logits[0] = True, [9, 8, 1, 0]
    model.discount[1:5], model.reward[1:5] = 0, [-1, -1, -1, 1]
    result = Gumbel(8, considered=2).search(model, [0], seed=0)
    assert (result.action[0], result.value[0], result.proven[0]) == (3, 1, True)


@pytest.mark.parametrize("best", range(4))
def test_an_awaited_leaf_does_not_lose_the_budget_to_terminal_ones(best):
    class OneMove:
        def start(self, observations):
            return np.zeros(8), Prediction(np.zeros((8, 4)), np.zeros(8))

        def step(self, state, actions):
            return state, Prediction(np.zeros((len(state), 4)), state, reward=1.0 + (actions == best), discount=0)

    result = PUCT(400).search(OneMove(), None, seed=0)
    assert (result.action == best).all() and (result.visits[:, best] > 300).all()

"""Search over sampled actions agrees with search over all of them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Fixed, RandomTree

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.mcts import PUCT, Gumbel, Prediction, Sampled


def spread_out(result, weights, width):
    """[B, width] slots' weights, added up by the actions that they stand for."""
    dense = np.zeros((len(weights), width))
    np.add.at(dense, (np.arange(len(weights))[:, None], result.actions), weights)
    return dense


def root_priors(model, roots, seed=0):
    result = PUCT(0).search(model, np.zeros(roots, int), seed=seed)
    return result, np.array([result.tree(root).priors for root in range(roots)])


@pytest.mark.parametrize("wide_share", [0, 0.75])
@pytest.mark.parametrize("policy", [PUCT(300, leaves=1), Gumbel(64, c_scale=0.02)], ids=["puct", "gumbel"])
def test_sampled_search_converges_to_the_full_search_as_samples_grow(policy, wide_share):
    def distance(samples, seed):
        model, roots = RandomTree(seed, width=8, depth=3), np.zeros(4, int)
        full = policy.search(model, roots, seed=0).policy
        result = policy.search(Sampled(model, samples, wide_share=wide_share), roots, seed=0)
        return np.abs(spread_out(result, result.policy, 8) - full).sum(1).mean() / 2

    few, some, many = (np.mean([distance(samples, seed) for seed in range(8)]) for samples in (4, 32, 2048))
    assert few > 0.15 and few > some > many and many < 0.02


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3) | st.just(-np.inf), min_size=1, max_size=12), st.sampled_from([0, 0.5, 1]))
def test_the_corrected_prior_is_the_policy_and_no_action_is_offered_twice(logits, wide_share):
    logits = np.array([0, *logits])
    result, priors = root_priors(Sampled(Fixed(logits), 1000, wide_share=wide_share), 1)
    offered = result.actions[priors > 0].tolist()
    assert len(offered) == len(set(offered)) and np.isfinite(logits[offered]).all()
    assert spread_out(result, priors, len(logits))[0] == pytest.approx(np.exp(logits) / np.exp(logits).sum(), abs=0.01)


@pytest.mark.parametrize("wide_share", [0, 0.5])
def test_several_choices_are_drawn_independently_and_within_their_masks(wide_share):
    first, second = np.array([0.7, 0.3]), np.array([0.5, 0.1, 0.4])
    model = Fixed(np.log([*first, *second, 9]), legal=[True] * 5 + [False])
    result, priors = root_priors(Sampled(model, 64, choices=(2, 4), wide_share=wide_share), 200)
    joint = np.zeros((2, 4))
    np.add.at(joint, tuple(result.actions.T), priors.T / 200)
    assert joint == pytest.approx(np.outer(first, [*second, 0]), abs=0.01)


@pytest.mark.parametrize("wide_share", [0, 0.75])
def test_weighted_continuous_draws_have_the_policys_moments(wide_share):
    mean, deviation, low, high = np.array([0.5, -1]), np.array([0.3, 0.6]), np.array([-2, 10]), np.array([4, 11])
    model = Sampled(Fixed([*mean, *np.log(deviation)]), 512, bounds=(low, high), wide_share=wide_share)
    result, priors = root_priors(model, 50)
    assert ((low <= result.actions) & (result.actions <= high)).all()
    assert np.allclose(priors, 1 / 512) == (wide_share == 0)  # a density as the prior would count the policy twice
    draws = np.arctanh(np.clip(2 * (result.actions - low) / (high - low) - 1, -0.999999, 0.999999)).reshape(-1, 2)
    assert np.average(draws, 0, priors.ravel()) == pytest.approx(mean, abs=0.01)
    assert np.average((draws - mean) ** 2, 0, priors.ravel()) ** 0.5 == pytest.approx(deviation, rel=0.03)


class Aim:
    """In torch: one shot from -3 to 3, which pays the more the nearer it lands to the observed target."""

    def start(self, targets):
        return targets, Prediction(torch.zeros(len(targets), 2), torch.zeros(len(targets)))

    def step(self, targets, shots):
        return targets, Prediction(torch.zeros(len(targets), 2), 0 * targets, -(shots[:, 0] - targets).abs(), 0)


@pytest.mark.parametrize(
    "policy", [PUCT(2000, c1=4, unvisited="parent"), Gumbel(128, considered=128)], ids=["puct", "gumbel"]
)
def test_continuous_search_finds_the_best_action_whatever_the_batch(policy):
    model, targets = Sampled(Aim(), 128, bounds=(-3, 3)), torch.tensor([-2.0, 0.7, 1.5])
    result = policy.search(model, targets, seed=[5, 6, 7])
    assert result.action[:, 0] == pytest.approx(targets.numpy(), abs=0.15)
    assert np.array_equal(policy.search(model, targets[1:2], seed=6).actions[0], result.actions[1])
    assert not np.array_equal(*result.actions[:2])


def test_each_node_draws_its_own_actions_and_draws_them_again_alike():
    model = Sampled(Fixed([0, 0]), 4, bounds=(-1, 1))
    result = PUCT(30).search(model, np.zeros(1, int), seed=0)
    children = result.tree(0).children
    offers = [model.step(result.state, child.action[None])[1].actions[0] for child in children]
    assert len({offer.tobytes() for offer in offers}) == 4
    assert all(node.action in offer for child, offer in zip(children, offers, strict=True) for node in child.children)


@pytest.mark.parametrize(
    ("logits", "options", "error", "message"),
    [
        ([0, 0, 0], {"bounds": (-1, 1)}, InputError, "must have 2 columns"),
        ([0, 0, 0], {"choices": (2, 2)}, InputError, "must have 4 columns"),
        ([0, 0], {"bounds": (-np.inf, 1)}, InputError, "bounds must be finite"),
        ([0, 0], {"bounds": (1, -1)}, InputError, "bounds must be finite"),
        ([0, 0], {"samples": 0}, InputError, "samples must be"),
        ([-np.inf, -np.inf], {}, InputError, "no legal move"),
        ([0, np.nan], {}, NotFiniteError, "logits"),
        ([np.nan, 0], {"bounds": (-1, 1)}, NotFiniteError, "logits"),
        ([0, np.inf], {"bounds": (-1, 1), "wide_share": 0.5}, NotFiniteError, "logits"),
    ],
)
def test_what_cannot_be_sampled_is_refused(logits, options, error, message):
    with pytest.raises(error, match=message):
        PUCT(4).search(Sampled(Fixed(logits), **options), np.zeros(1, int), seed=0)


@pytest.mark.parametrize("samples", [None, 256])
@pytest.mark.parametrize(
    ("policy", "chance_nodes"),  # below the root Gumbel does not try every move, so there it gets chance alone
    [(PUCT(1, bounds=(-3, 3), leaves=1), 3), (Gumbel(1), 12)],
    ids=["puct", "gumbel"],
)
def test_values_at_chance_nodes_converge_to_expectimax(policy, chance_nodes, samples):
    def error(simulations, seed):
        model = RandomTree(seed, width=3, depth=3)
        model.chance[1 : 1 + chance_nodes] = True
        model.logits[~model.chance] = 0
        result = policy.search(Sampled(model, samples) if samples else model, [0], seed=0, simulations=simulations)
        best = next(child for child in result.tree(0).children if child.action == result.action[0])
        assert best.chance
        return abs(best.value - model.true_value(best.action + 1)), abs(best.q - model.true_value(0))

    early, late = (np.array([error(simulations, seed) for seed in range(12)]) for simulations in (6, 200_000))
    assert early.mean() > 0.1 and late[:, 0].max() < 0.05 and late.mean() < 0.02

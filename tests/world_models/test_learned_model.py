"""The support, the input statistics, and search in a learned model."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightsearch.games import Observed
from lightsearch.mcts import PUCT, Gumbel
from lightsearch.world_models import LearnedModel, Task, WorldNetwork
from lightsearch.world_models.inputs import Standardiser
from lightsearch.world_models.support import Support


def best_logits(support, targets):
    """Those that minimise the loss of one prediction for all `targets`: its gradient is softmax less the target."""
    logits = torch.zeros(len(support.bins), requires_grad=True)
    support.loss(logits.expand(len(targets), -1), targets).mean().backward()
    return (logits.softmax(0) - logits.grad).clamp(min=0).log().detach()


@given(st.integers(-20, 20), st.lists(st.integers(-1000, 1000), min_size=1, max_size=8))
def test_the_best_prediction_is_the_mean_at_any_scale(power, numbers):
    support, targets = Support(1), torch.tensor(numbers) * 10.0**power
    support.cover(targets)
    tolerance = 1e-4 * float(targets.abs().max())
    assert float(support.decode(best_logits(support, targets))) == pytest.approx(float(targets.mean()), abs=tolerance)


@pytest.mark.parametrize("later", [50.0, -1e6, 1e30])
def test_a_target_beyond_the_support_widens_it(later):
    support, copy = Support(1), Support(1)
    for target in (0.0, 1.0, later):
        support.cover(torch.tensor([target]))
    copy.load_state_dict(support.state_dict())
    assert float(copy.decode(best_logits(copy, torch.tensor([later])))) == pytest.approx(later, rel=1e-4)


def test_widening_keeps_predictions():
    support = Support(1)
    support.cover(target := torch.tensor([0.7]))
    support.bias.data[support._rows] = best_logits(support, target).clamp(min=-9) + 3
    support.cover(torch.tensor([1000.0]))
    assert support.decode(support(torch.zeros(1))).item() == pytest.approx(0.7, rel=0.02)


@given(st.integers(-25, 25), st.lists(st.integers(1, 9), min_size=2, max_size=5))
def test_running_statistics_equal_those_of_all_data(power, sizes):
    data = (torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0)) + 5) * 10.0**power
    standardiser = Standardiser((3,))
    for chunk in data.split(sizes):
        standardiser.observe(chunk[None])
    exact = (data.double() - data.double().mean(0)) / data.double().std(0, correction=0)
    assert torch.allclose(standardiser(data).double(), 3 * (exact / 3).asinh(), atol=1e-3)


def test_pixels_that_seldom_change_can_be_played_down():
    frames = torch.zeros(200, 1, 1, 4, 4)
    frames[::2, 0, 0, 0, 0] = frames[100:, 0, 0, 1, 1] = 255  # one blinks, and one changes once
    plain, weighted = Standardiser((1, 4, 4)), Standardiser((1, 4, 4), still_pixels=0.01)
    for standardiser in (plain, weighted):
        standardiser.observe(frames)
    assert (weighted.gain / plain.gain)[0].diagonal()[:2].tolist() == pytest.approx([1, 0.01])


class Exact(torch.nn.Module):
    """In place of a support: the number is one of the features."""

    def __init__(self, column):
        super().__init__()
        self.column = column

    def forward(self, features):
        return features[:, self.column]

    def decode(self, numbers):
        return numbers


class Tables(WorldNetwork):
    """A random world of 11 states, whose value prefix adds up its rewards exactly."""

    def __init__(self, players, prefix):
        super().__init__(Task(np.dtype([("flags", "u1", (1,))]), 1, 3, players), 3, int(prefix))
        rng = np.random.default_rng(0)
        self.rewards, self.logits = torch.tensor(rng.integers(-8, 8, (2, 11, 3)) / 4).float()
        self.signs = torch.tensor(rng.choice([1.0, -1.0][:players], (11, 3))).float()
        self.policy_head, self.value_head, self.reward_head = torch.nn.Identity(), Exact(0), Exact(0)
        self.turn_head = torch.nn.Linear(2, players + 1, bias=False)
        self.turn_head.weight.data = torch.tensor([[0, 0], [0, 200.0], [0, -200.0]])[: players + 1]

    def encode(self, parts):
        return parts["flags"]

    def advance(self, states, actions):
        return (3 * states + actions[:, None] + 1) % 11

    def state_features(self, states):
        return self.logits[states[:, 0].long()], states / 8

    def step_features(self, states, actions, successors):
        return torch.stack([table[states[:, 0].long(), actions] for table in (self.rewards, self.signs)], 1)

    def recall(self, features, memory):
        prefix, sign = memory + features[:, :1], features[:, 1:]
        return torch.cat([prefix, sign], 1), prefix * sign


@pytest.mark.parametrize("policy", [PUCT(200), Gumbel(200)], ids=["puct", "gumbel"])
@pytest.mark.parametrize("players", [1, 2])
@pytest.mark.parametrize("prefix_steps", [1, 2, 5])
def test_value_prefix_search_equals_plain_search_given_the_same_rewards(policy, players, prefix_steps):
    records = np.arange(11, dtype=np.uint8).view([("flags", "u1", (1,))])[:, None]
    roots = Observed(records, np.ones((11, 3), bool))
    plain, prefixed = (
        policy.search(LearnedModel(Tables(players, prefix), 0.9, prefix_steps, precision="float32"), roots, seed=0)
        for prefix in (False, True)
    )
    assert np.array_equal(plain.visits, prefixed.visits) and np.array_equal(plain.q, prefixed.q)
    assert len(set(plain.value.tolist())) == 11


def test_search_does_not_stretch_differences_below_the_models_resolution():
    network = Tables(1, False)
    network.logits.zero_()
    network.value_error.fill_(1000)
    roots = Observed(np.zeros((1, 1), [("flags", "u1", (1,))]), np.ones((1, 3), bool))
    sharp, flat = (Gumbel(16).search(LearnedModel(network, 0.9, 5, resolution=r), roots, seed=0).policy for r in (0, 1))
    assert sharp.max() > 0.6 and flat.max() < 0.35

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.games import make_rules
from lightsearch.world_models import MLP, Evaluator, ResNet
from lightsearch.world_models.cache import OutputCache
from lightsearch.world_models.value_scale import ValueScale, add_value_statistics

RULES = make_rules("othello")
BOARDS = np.random.default_rng(0).integers(2, size=(1500, 2, 8, 8)).astype(np.uint8)


def random_network(kind, seed=0):
    torch.manual_seed(seed)
    network = kind(RULES.observation_shape, RULES.num_actions, width=16, blocks=1)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return network


@pytest.mark.parametrize("kind", [MLP, ResNet])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.05)])
@pytest.mark.parametrize("rows", [1, 33, 1500])
def test_it_gives_what_the_network_does(kind, precision, tolerance, rows):
    network = random_network(kind)
    outputs = Evaluator(network, RULES, precision=precision)(BOARDS[:rows])
    for ours, direct in zip(outputs, network(torch.from_numpy(BOARDS[:rows]).float()), strict=True):
        np.testing.assert_allclose(ours, direct.detach(), atol=tolerance)


def test_repeats_are_computed_once_until_the_weights_change():
    evaluator = Evaluator(random_network(MLP), RULES)
    first = evaluator(BOARDS[[0, 1, 0, 2]], np.array([True, True, True, False]))[1]
    assert (evaluator(BOARDS[:2])[1] == first[:2]).all() and first[2] == first[0] and first[3] == 0
    assert evaluator.computed == 2
    evaluator.load(random_network(MLP, seed=1).state_dict())
    assert (evaluator(BOARDS[:2])[1] != first[:2]).all()


@given(st.lists(st.lists(st.integers(0, 20), max_size=30), max_size=6), st.sampled_from([0, 100, 10_000]))
def test_a_crowded_cache_is_never_wrong(batches, size):
    cache = OutputCache(4, 1, size)
    for batch in batches:
        inputs = np.array(batch, np.float32)[:, None]
        assert np.array_equal(cache.fetch(inputs, np.ones(len(batch), bool), lambda x: x + 1), inputs + 1)


def test_a_failure_is_named_and_leaves_nothing_in_the_cache():
    network = random_network(MLP)
    network.head.bias.data[0] = np.nan
    evaluator = Evaluator(network, RULES)
    for _ in range(2):
        with pytest.raises(NotFiniteError):
            evaluator(BOARDS[:3])
    with pytest.raises(InputError, match=r"must return \(logits \[3, 65\]"):
        Evaluator(torch.nn.Flatten(), RULES)(BOARDS[:3])


@pytest.mark.parametrize(
    ("bounds", "values"),
    [((-1, 1), [-1, 1, 1]), ((0, 500), [0, 0, 500]), (None, [0, 0, 3000]), (None, [-9000, 0, 3000])],
)
def test_fitting_the_target_gives_the_mean_value(bounds, values):
    scale, values, network = ValueScale(bounds), torch.tensor(values, dtype=torch.float32), torch.nn.Identity()
    add_value_statistics(network)
    scale.observe(network, values)
    output = scale.encode(network, values).mean()
    assert scale.decode(network, output).item() == pytest.approx(values.mean().item(), rel=1e-4)


@pytest.mark.parametrize(("mean", "deviation"), [(20_000, 5000), (-1e9, 1e6), (0, 1e-9), (7, 0)])
def test_unbounded_values_keep_their_detail_in_bfloat16(mean, deviation):
    scale, network, values = ValueScale(None), torch.nn.Identity(), mean + deviation * torch.linspace(-2, 2, 99)
    add_value_statistics(network)
    for batch in (torch.full((99,), float(mean)), values):  # the spread comes as a surprise
        scale.observe(network, batch)
    outputs = scale.encode(network, values)
    assert outputs.abs().max() < 10
    assert (scale.decode(network, outputs.bfloat16().float()) - values).abs().max() <= 0.01 * deviation

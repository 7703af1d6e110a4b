"""The three trees recorded by mctx (DeepMind, Apache 2.0) come out node for node."""

import gzip
import json

import numpy as np
import pytest
from models import Tables
from shared_data import shared

from lightsearch.mcts import PUCT, Gumbel


def as_tables(root, discount, device):
    """A move that leaves the recorded tree leads to a value of NaN, which search refuses."""
    nodes, children = [root], []
    for node in nodes:
        children.append([])
        for child in node["child_stats"]:
            children[-1].append(len(nodes) if "visit" in child else -1)
            nodes += [child] * ("visit" in child)
    logits = [np.log([child["prior"] for child in node["child_stats"]]) for node in [*nodes, root]]
    value, reward = ([node.get(name, 0) for node in nodes] + [np.nan] for name in ("raw_value_view", "reward"))
    return nodes, Tables(device, children, logits, value, reward, np.full(len(value), discount))


ONE_LEAF = {"rescale": False, "whole_rounds": False}


@pytest.mark.parametrize(
    ("name", "policy", "action", "improved"),
    [
        ("muzero_qtransform_tree", PUCT(leaves=1), None, {}),
        (
            "gumbel_muzero_reward_tree",
            Gumbel(considered=8, c_visit=20, **ONE_LEAF),
            1,
            {1: 0.5532, 10: 0.2922, 5: 0.1116},
        ),
        ("gumbel_muzero_tree", Gumbel(c_scale=0.5, **ONE_LEAF), 5, {75: 0.9924, 17: 0.0033, 5: 0.0030}),
    ],
)
@pytest.mark.parametrize("tree_on_device", [False, True])
def test_recorded_tree_is_reproduced(name, policy, action, improved, tree_on_device, device):
    recorded = json.loads(gzip.decompress(shared(f"search-trees/{name}.json.gz").read_bytes()))
    references, model = as_tables(root := recorded["tree"], recorded["env_config"]["discount"], device)
    model.tree_on_device = tree_on_device
    result = policy.search(model, [0], seed=0, simulations=root["visit"] - 1)

    nodes = list(result.tree(0).walk())
    assert len(nodes) == root["visit"]
    for node in nodes:
        expected = references[node.state.item()]
        assert (node.visits, node.index) == (expected["visit"], expected["evaluation_index"])
        assert node.value == pytest.approx(expected["value_view"], abs=1e-4)
    assert action is None or result.action[0] == action
    assert result.policy[0, list(improved)] == pytest.approx(list(improved.values()), abs=2e-4)

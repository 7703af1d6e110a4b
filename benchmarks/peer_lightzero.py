"""Time LightZero's C++ trees, in their own environment: one JSON cell per line in, seconds per line out.

This calls the trees directly, which is leaner than LightZero's own search classes.
"""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import torch
from workloads import DISCOUNT, Table, TorchMLP, root_states, seconds_per_call


def load_tree(folder, name):
    """The extension module alone, without the training framework around it."""
    package = Path(importlib.util.find_spec("lzero").origin).parent
    path = next((package / "mcts" / "ctree" / folder).glob(f"{name}.*"))
    return importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))


TREES = {"puct": load_tree("ctree_muzero", "mz_tree"), "gumbel": load_tree("ctree_gumbel_muzero", "gmz_tree")}
for module in TREES.values():
    module.__spec__.loader.exec_module(module)


def time_cell(rule, model, batch, actions, simulations):
    tree, world, first = (
        TREES[rule],
        {"table": Table, "mlp": TorchMLP}[model](actions),
        root_states(model, batch),
    )
    convert = torch.from_numpy if model == "mlp" else np.asarray
    legal, players = [list(range(actions))] * batch, [-1] * batch
    states = np.empty((simulations + 1, *first.shape), first.dtype)

    def search():
        states[0] = first
        logits, value, _ = world.predict(convert(first))
        roots, bounds = tree.Roots(batch, legal), tree.MinMaxStatsList(batch)
        bounds.set_delta(0.01)
        root_values = [value.tolist()] if rule == "gumbel" else []
        roots.prepare_no_noise([0.0] * batch, *root_values, logits.tolist(), players)
        for i in range(1, simulations + 1):
            paths = tree.ResultsWrapper(num=batch)
            if rule == "puct":
                found, back_up = (
                    tree.batch_traverse(roots, 19652, 1.25, DISCOUNT, bounds, paths, players),
                    "backpropagate",
                )
            else:
                found, back_up = (
                    tree.batch_traverse(roots, simulations, 16, DISCOUNT, paths, players),
                    "back_propagate",
                )
            states[i] = leaves = world.advance(convert(states[found[0], found[1]]), convert(np.array(found[2])))
            logits, value, reward = (each.tolist() for each in world.predict(leaves))
            getattr(tree, f"batch_{back_up}")(i, DISCOUNT, reward, value, logits, bounds, paths, found[3])
        assert sum(roots.get_distributions()[0]) == simulations

    return seconds_per_call(search)


if __name__ == "__main__":
    for line in sys.stdin:
        print(time_cell(**json.loads(line)), flush=True)

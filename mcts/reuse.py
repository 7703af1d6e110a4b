"""Carry the subtrees below played moves into the next search."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightsearch.devices.arrays import to_numpy
from lightsearch.errors import InputError
from lightsearch.jit import Array, kernel
from lightsearch.mcts.layout import NONE, Trees
from lightsearch.mcts.nodes import find_child
from lightsearch.mcts.pool import Pool


@kernel
def _follow(nodes: Array, roots: Array, actions: Array) -> None:
    for b in range(len(roots)):
        if roots[b] != NONE:
            roots[b] = find_child(nodes[b], roots[b], actions[b])


@kernel
def _copy_subtrees(
    old_trees: Array,
    old_nodes: Array,
    old_priors: Array,
    roots: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    moved: Array,
    old_rows: Array,
) -> int:
    """Copy each subtree, in order. Lists in `old_rows` where the states below the roots lie, and counts them."""
    count = 0
    for b in range(len(roots)):
        if roots[b] == NONE or old_nodes[b, roots[b]].first_child == NONE:
            continue
        moved[:] = NONE  # old index -> new index
        for old in range(roots[b], old_trees[b].used):
            parent = moved[old_nodes[b, old].parent]
            if old != roots[b] and parent == NONE:
                continue
            new = moved[old] = trees[b].used
            trees[b].used += 1
            nodes[b, new] = old_nodes[b, old]
            for action in range(priors.shape[2]):
                priors[b, new, action] = old_priors[b, old, action]
            node = nodes[b, new]
            node.parent, node.first_child, node.sibling = parent, NONE, NONE
            if parent == NONE:
                node.action, node.prior = NONE, 1
            else:
                node.sibling, nodes[b, parent].first_child = nodes[b, parent].first_child, new
                old_rows[count], node.row = node.row, len(roots) + count
                count += 1
    return count


@dataclass(frozen=True)
class Subtrees:
    """One node in each tree of a finished search, to pass as `reuse`."""

    trees: Trees
    states: Pool
    roots: Array  # [B] node indices; NONE where nothing is kept
    model: Any  # the model that grew the trees

    def advance(self, actions: Any) -> Subtrees:
        """Go one move further, by actions [B]. An unexplored move, or -1, keeps nothing of that tree."""
        actions = to_numpy(actions)
        if actions.shape != self.roots.shape or actions.dtype.kind not in "iu":
            raise InputError(f"advance takes one whole-numbered action for each of the {len(self.roots)} roots")
        roots = self.roots.copy()
        _follow(self.trees.nodes, roots, actions.astype(np.int64))
        return replace(self, roots=roots)

    def size_bounds(self) -> Array:
        """[B] at most how many nodes each subtree holds."""
        visits = self.trees.nodes["visits"][np.arange(len(self.roots)), self.roots]
        return np.where(self.roots == NONE, 0, np.minimum(visits, self.trees.trees["used"]))

    def copy_into(self, trees: Trees, states: Pool) -> int:
        """Fill empty `trees`, and `states` after its B roots. Returns the number of states added."""
        old = self.trees
        if old.settings[["prove", "worst", "best"]] != trees.settings[["prove", "worst", "best"]]:
            raise InputError("reuse comes from a search with another `prove` setting or value range")
        moved = np.empty(old.nodes.shape[1], np.int64)
        rows = np.empty(self.size_bounds().sum(), np.int64)
        count = _copy_subtrees(old.trees, old.nodes, old.priors, self.roots, *trees[1:4], moved, rows)
        states.write(len(self.roots), count, self.states.read(rows[:count]))
        return count

"""The flat arrays of a batch of trees.

Axes: B trees, N nodes per tree, A action slots, M Gumbel candidates, R rows of one model call.

An edge's statistics live in the node that it leads to, and a node's children form a linked list. All untried
moves of a node share one value, so only the likeliest of them can win a selection: choosing costs time in
proportion to the children that exist, not to A.
"""

from typing import NamedTuple

import numpy as np

from lightsearch.jit import Array

NONE = -1  # no such node or action
STALE = -2  # `next_action` has to be worked out again
UNTRIED = -3  # a selection's answer: grow the edge `next_action`

PUCT_RULE, GUMBEL_RULE = 0, 1
SIBLING_BOUNDS, TREE_BOUNDS, FIXED_BOUNDS = 0, 1, 2

MAX_SIMULATIONS = 2**24
MAX_VALUE = 1e31  # in magnitude, so that its product with MAX_SIMULATIONS is finite in float32


def _record(**fields: str) -> np.dtype:
    """No field is named like an attribute of `np.record`, which would hide it in the CUDA simulator."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


NODE = _record(
    parent="i4",
    first_child="i4",
    sibling="i4",
    action="i4",  # the slot that leads here
    row="i4",  # of this node's state in the pool
    visits="i4",  # its own evaluation included; 0 while that is awaited
    pending="i4",  # leaves below that await the model
    next_action="i4",  # the likeliest untried slot, NONE or STALE
    untried_mass="f4",
    prior="f4",
    reward="f4",
    discount="f4",
    value="f4",  # mean of the backed-up values, or exact once proven
    raw_value="f4",
    weight="f4",  # scratch: unnormalised share of Gumbel's improved policy
    plies="i2",  # to the end of the game, once proven
    proven="?",
    chance="?",
)

TREE = _record(
    seed="i8",
    used="i4",  # nodes
    budget="i4",  # simulations left
    low="f4",  # extremes of all Q seen
    high="f4",
    # Sequential halving
    candidates="i4",
    survivors="i4",
    phase_budget="i4",
    rounds_left="i4",
    picks_left="i4",
    this_round="i4",
    # On a device
    awaited="i4",  # the node that the model is evaluating; `used` if there is none
    fault="i4",
)

CANDIDATE = _record(action="i4", node="i4", rounds="i4", perturbed_logit="f4", score="f4")

SETTINGS = _record(
    rule="i4",
    leaves="i4",  # per tree and model call
    max_depth="i4",
    prove="?",
    worst="f4",  # a proven Q this low is a loss, and one as high as `best` a win
    best="f4",
    noise="f4",
    narrowest="f4",  # a range of Q that is stretched to [0, 1] counts as at least this wide,
    widest="f4",  # and under Gumbel's rule as at most this
    # PUCT
    noise_alpha="f4",
    temperature="f4",
    c1="f4",
    c2="f4",
    bounds="i4",
    low="f4",
    high="f4",
    unvisited_from_parent="?",
    unvisited_penalty="f4",
    virtual_loss="f4",
    visits_per_leaf="i4",  # a call takes one leaf for every so many root visits; 0 for no such limit
    # Gumbel
    c_visit="f4",
    c_scale="f4",
    rescale="?",
)


class Trees(NamedTuple):
    """Everything that the kernels change, in the order in which they take it. On a device: tensors and `Records`."""

    settings: Array  # [1] SETTINGS
    trees: Array  # [B] TREE
    nodes: Array  # [B, N] NODE; node 0 is the root, and a child comes after its parent
    priors: Array  # [B, N, A] float32: positive if untried, negated once the edge exists, 0 if illegal
    candidates: Array  # [B, M] CANDIDATE

"""Credit rules: from a tree and its leaves' rewards to an advantage for each token of each path to train on."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lightsearch.config.calls import call
from lightsearch.config.code import Code, is_reference
from lightsearch.config.schema import Part
from lightsearch.errors import InputError, require_between, unknown
from lightsearch.games import Verdict
from lightsearch.jit import Array
from lightsearch.mcts import Point, Tree, tree_advantages
from lightsearch.mcts.sequences.frontier import Block
from lightsearch.mcts.sequences.segments import cut_at_forks

type Verdicts = dict[Point, Verdict]


class Credit(Protocol):
    def __call__(self, tree: Tree, verdicts: Verdicts, /) -> dict[Point, Array]:
        """Advantages [depth] for each leaf to train on. `verdicts` and `tree.leaves` omit the excluded leaves."""


def _centred(rewards: Array) -> Array:
    """Equal rewards give exactly 0, where their rounded mean would leave something to scale up."""
    return rewards - rewards.mean() if np.ptp(rewards) else np.zeros_like(rewards)


def _length_penalty(leaf: Point, share: float) -> float:
    """DAPO's: it falls from 0 to -1 over the last `share` of the length limit."""
    return min(0.0, (1 - share - leaf.depth / leaf.prompt.limit) / share) if share else 0.0


@dataclass(frozen=True)
class TreeRL:
    """Each segment's global plus local advantage, over the root of its leaves."""

    def __call__(self, tree: Tree, verdicts: Verdicts) -> dict[Point, Array]:
        root = cut_at_forks(tree.root, tree.ends, {leaf: verdict.reward for leaf, verdict in verdicts.items()})
        so_far = {root: np.zeros(0)}
        for segment, advantage in tree_advantages(root).items():
            assert segment.parent is not None
            so_far[segment] = np.append(so_far[segment.parent], np.full(len(segment.log_probabilities), advantage))
        return {segment.state: values for segment, values in so_far.items() if segment.state in verdicts}


@dataclass(frozen=True)
class GRPO:
    """A leaf's reward less its problem's mean, on all its tokens. normalise: divide by their deviation."""

    normalise: bool = True
    overlong_share: float = 0.0

    def __post_init__(self) -> None:
        require_between("overlong_share", self.overlong_share, 0, 1)

    def __call__(self, tree: Tree, verdicts: Verdicts) -> dict[Point, Array]:
        rewards = np.array(
            [each.reward + _length_penalty(leaf, self.overlong_share) for leaf, each in verdicts.items()]
        )
        advantages = _centred(rewards)
        if self.normalise and advantages.any():
            advantages /= rewards.std(ddof=1) + 1e-6
        return {leaf: np.full(leaf.depth, value) for leaf, value in zip(verdicts, advantages, strict=True)}


@dataclass(frozen=True)
class TreeGRPO:
    """DeepSearch's: a block's softly clipped q, or a leaf's +1 or -1, less the mean score of the paths' ends.

    It trains on the trajectories that `Frontier` recorded. Any other tree's leaves are scored by outcome alone.
    """

    q_max: float = 1.0
    q_scale: float = 1.0
    overlong_share: float = 0.25

    def __post_init__(self) -> None:
        require_between("q_max", self.q_max, 0)
        require_between("q_scale", self.q_scale, 1e-9)
        require_between("overlong_share", self.overlong_share, 0, 1)

    def __call__(self, tree: Tree, verdicts: Verdicts) -> dict[Point, Array]:
        passes = [each for each in tree.passes if isinstance(each, list)]
        recorded = {block.end: block for each in passes for block in each if isinstance(block, Block)}
        recorded = {leaf: block for leaf, block in recorded.items() if leaf in verdicts}
        scores = {}
        for leaf in recorded or verdicts:
            scores[leaf] = values = np.full(leaf.depth, 1.0 if verdicts[leaf].correct else -1.0)
            for block in recorded[leaf].path()[1:-1] if recorded else []:
                values[block.end.sequence.start : block.end.depth] = self.q_max * math.tanh(block.q / self.q_scale)
            values += _length_penalty(leaf, self.overlong_share)
        ends = np.array([values[-1] for values in scores.values()])
        return {
            leaf: values - values[-1] + end for (leaf, values), end in zip(scores.items(), _centred(ends), strict=True)
        }


CREDITS: dict[str, Any] = {"treerl": TreeRL, "grpo": GRPO, "tree_grpo": TreeGRPO}


def build_credit(part: Part, code: Code) -> Credit:
    name = part["name"]
    if not is_reference(name) and name not in CREDITS:
        raise unknown("credit", name, CREDITS)
    rule = code.resolve(name, "credit") if is_reference(name) else CREDITS[name]
    if not isinstance(rule, type) and len(part) > 1:
        raise InputError("credit takes arguments only if it is a class")
    rule = call("credit", rule, part) if isinstance(rule, type) else rule
    if not callable(rule):
        raise InputError("credit must be callable as credit(tree, verdicts)")
    return rule

"""What a search over sequences returns."""

from collections import defaultdict
from typing import Any

import numpy as np

from lightsearch.mcts.sequences.points import Point
from lightsearch.mcts.sequences.segments import Segment, cut_at_forks
from lightsearch.mcts.sequences.tree import Tree


def best_leaf(leaves: list[Point], scores: Any) -> Point | None:
    """The highest scored; any finished response beats a truncated one."""
    return max(zip(leaves, scores, strict=True), key=lambda pair: (pair[0].finished, pair[1]), default=[None])[0]


class SequenceResult:
    """The outcome at B roots. A root's K moves are the different first tokens of its leaves.

    leaves: per root, the end of each response that finished or reached the length limit.
    scores: per root, [leaves] theirs.
    best: per root, the best leaf, or None if the budget allowed none.
    tokens: [B] generated.
    uses_reference: whether the scorer, and so `best`, knew the answers.
    passes: per root, what each pass of the rule returned.
    action: [B] the best leaf's first token, or -1.
    value: [B] the leaves' mean score.
    actions, visits, policy, q: [B, K] each move's token (-1 in a spare slot), leaves, share of leaves and mean score.
    """

    def __init__(self, trees: list[Tree], sampler: Any, uses_reference: bool) -> None:
        self._trees, self._decode = trees, getattr(sampler, "decode", None)
        self.uses_reference = uses_reference
        self.leaves = [tree.leaves for tree in trees]
        self.passes = [tree.passes for tree in trees]
        self.scores = [tree.score(tree.leaves) for tree in trees]
        self.best = list(map(best_leaf, self.leaves, self.scores))
        self.tokens = np.array([tree.tokens for tree in trees], np.int64)
        self.action = np.array([best.tokens[0] if best else -1 for best in self.best], np.int64)
        self.value = np.array([scores.mean() if len(scores) else 0 for scores in self.scores], np.float32)
        self.proven = np.zeros(len(trees), bool)

        moves: list[dict[int, list[float]]] = [defaultdict(list) for _ in trees]
        for scores_by_move, tree in zip(moves, trees, strict=True):
            for leaf in tree.leaves:
                scores_by_move[leaf.tokens[0]].append(tree.scores[leaf])
        shape = (len(trees), max(map(len, moves), default=0))
        self.actions, self.visits, self.q = np.full(shape, -1), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        for root, scores_by_move in enumerate(moves):
            for slot, (token, scores) in enumerate(sorted(scores_by_move.items())):
                self.actions[root, slot], self.visits[root, slot] = token, len(scores)
                self.q[root, slot] = np.mean(scores)
        self.policy = (self.visits / self.visits.sum(1, keepdims=True).clip(1)).astype(np.float32)

    def tree(self, root: int) -> Segment:
        """A view of one root's tree, built anew for each call."""
        tree = self._trees[root]
        root_segment = cut_at_forks(tree.root, tree.ends, tree.scores, self._decode)
        root_segment.chosen = next((each for each in root_segment.walk() if each.state == self.best[root]), None)
        return root_segment

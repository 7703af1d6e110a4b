"""DeepSearch's search (arXiv 2509.25454): descend in blocks, back up by sign, and jump to the best open node."""

import math
from dataclasses import dataclass
from typing import ClassVar

from lightsearch.errors import require_between, require_whole
from lightsearch.mcts.sequences.points import Point, distinct
from lightsearch.mcts.sequences.policy import SequencePolicy
from lightsearch.mcts.sequences.tree import Tree

_LEAST_WEIGHT = 0.1


@dataclass(eq=False)
class Block:
    """A node of the search. route: which child each step from the root takes. q, count: the paper's sum and N."""

    end: Point
    parent: Block | None = None
    route: tuple[int, ...] = ()
    q: float = 0.0
    count: int = 1

    def path(self) -> list[Block]:
        """From the root to here."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path[::-1]

    def back_up(self, reward: float) -> None:
        """Credit this leaf's +1 or -1. A success wipes out failures, and no failure lowers a positive sum."""
        path = self.path()
        for depth, block in enumerate(path):
            credit = max((depth + 1) / len(path), _LEAST_WEIGHT) * reward
            block.count += 1
            if block.q * reward >= 0:
                block.q += credit
            elif reward > 0:
                block.q = credit


@dataclass(frozen=True, kw_only=True)
class Frontier(SequencePolicy):
    """A pass records `trajectories` leaves, and returns their `Block`s.

    children: blocks drawn at each expansion; fewer once the budget could not finish so many responses.
    block: tokens in each. Default: twice the root of the length limit, which is the paper's 256 at its 16,384.
    quality, entropy, depth: the weights of the frontier score's three terms.
    """

    children: int = 8
    trajectories: int = 8
    block: int | None = None
    quality: float = 0.4
    entropy: float = 0.0
    depth: float = 0.01
    wants_reference: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("children", "trajectories")
        if self.block is not None:
            require_whole("block", self.block, 1)
        for name in ("quality", "entropy", "depth"):
            require_between(name, getattr(self, name), -1e6, 1e6)

    def priority(self, block: Block, max_depth: int) -> float:
        assert block.parent is not None
        score = self.quality * math.tanh(block.parent.q / block.parent.count)
        if self.entropy:
            score -= self.entropy * block.end.sequence.log_probabilities.mean()
        return score + self.depth * math.sqrt(len(block.route) / max_depth)

    def _record(self, tree: Tree, terminals: list[Block]) -> Block | None:
        """Back up the most confident correct leaf or else the most confident mistake. Skip excluded leaves."""
        tree.score([block.end for block in terminals])
        if is_excluded := getattr(tree.scorer, "is_excluded", None):
            terminals = [block for block in terminals if not is_excluded(block.end)]
        if not terminals:
            return None
        threshold = getattr(tree.scorer, "threshold", 0.5)
        correct = [block for block in terminals if block.end.finished and tree.scores[block.end] >= threshold]
        leaf = min(correct or terminals, key=lambda block: block.end.surprisal)
        leaf.back_up(1.0 if correct else -1.0)
        return leaf

    async def grow(self, tree: Tree) -> list[Block]:
        limit = tree.root.prompt.limit
        size = self.block or round(2 * math.sqrt(limit))
        node, max_depth = Block(tree.root), math.ceil(limit / size)
        frontier: list[Block] = []
        recorded: list[Block | None] = []
        while len(recorded) < self.trajectories and not tree.spent:
            ends = await tree.extend([node.end] * min(self.children, tree.affordable(node.end)), size)
            children = [Block(end, node, (*node.route, slot)) for slot, end in enumerate(distinct(ends))]
            terminals = [child for child in children if child.end.ended]
            if children and not terminals:
                node = children[0]  # the paper's UCT among fresh siblings, which all tie
                frontier += children[1:]
                continue
            recorded += [self._record(tree, terminals)] if terminals else []
            frontier += [child for child in children if not child.end.ended]
            if not frontier:
                break
            node = min(frontier, key=lambda block: (-self.priority(block, max_depth), block.route))
            frontier.remove(node)
        return [block for block in recorded if block]

"""Policies that draw whole responses: independent chains, and TreeRL's EPTree (arXiv 2506.11902)."""

import math
from dataclasses import dataclass

import numpy as np

from lightsearch.errors import require_between
from lightsearch.mcts.sequences.points import Branch, Point
from lightsearch.mcts.sequences.policy import SequencePolicy
from lightsearch.mcts.sequences.tree import Tree


@dataclass(frozen=True, kw_only=True)
class Chains(SequencePolicy):
    """Independent samples. chains: per pass."""

    chains: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("chains")

    async def grow(self, tree: Tree) -> None:
        await tree.extend([tree.root] * self.chains)


@dataclass(frozen=True, kw_only=True)
class EPTree(Chains):
    """Redraw responses from their most surprising tokens. A pass gives M(1 + N L T) leaves.

    chains, forks, rounds, branches: the paper's M, N, L and T. M shrinks to leave the budget room for forks.
    tail: the share at the end of each branch where no fork is made.
    random: fork anywhere instead, as the paper's ablation does.
    """

    chains: int = 6
    forks: int = 2
    rounds: int = 1
    branches: int = 2
    tail: float = 0.1
    random: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("forks", "rounds", "branches", lowest=0)
        require_between("tail", self.tail, 0, 1)

    def _fork_points(self, tree: Tree, family: list[Branch], used: set[Point]) -> list[Point]:
        """Before the N most surprising tokens of a chain and its descendants, or at the root if too few qualify."""
        ranked: list[tuple[float, Point]] = []
        for branch in family:
            eligible = branch.log_probabilities[1 : round(len(branch.tokens) * (1 - self.tail))]
            keys = tree.rng.random(len(eligible)) if self.random else eligible
            for index in np.argsort(keys, kind="stable")[: self.forks + len(used)].tolist():
                if (point := Point(branch, index + 1)) not in used:
                    ranked.append((keys[index], point))
        points = [point for _, point in sorted(ranked, key=lambda pair: pair[0])]
        return (points + [tree.root] * self.forks)[: self.forks]

    async def grow(self, tree: Tree) -> None:
        family_cost = 1 + self.forks * self.rounds * self.branches / 2  # in responses: a fork redraws about half of one
        chains = min(self.chains, math.ceil(tree.affordable(tree.root) / family_cost))
        families = [[end.sequence] for end in await tree.extend([tree.root] * chains)]
        used: set[Point] = set()
        for _ in range(self.rounds):
            if tree.spent:
                return
            chosen = [[(family, point) for point in self._fork_points(tree, family, used)] for family in families]
            # Every chain's first choice comes before any second, in case the budget ends among them.
            forks = [fork for rank in zip(*chosen, strict=True) for fork in rank] * self.branches
            used.update(point for _, point in forks)
            for (family, _), end in zip(forks, await tree.extend_each([point for _, point in forks]), strict=True):
                family += [end.sequence] if end else []

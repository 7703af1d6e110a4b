"""Policies that draw a step at a time: beam search, and BFS-Prover's best-first search (arXiv 2502.03438)."""

import heapq
import itertools
from dataclasses import dataclass

from lightsearch.errors import require_between, require_whole
from lightsearch.mcts.sequences.points import Point, distinct
from lightsearch.mcts.sequences.policy import SequencePolicy
from lightsearch.mcts.sequences.sampler import Stop, as_stop
from lightsearch.mcts.sequences.tree import Tree


@dataclass(frozen=True, kw_only=True)
class StepPolicy(SequencePolicy):
    """width: steps drawn after a node. A step ends with one of the `stop` texts, or at `step_tokens`."""

    width: int = 4
    stop: Stop = ("\n\n",)
    step_tokens: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("width")
        require_whole("step_tokens", self.step_tokens, 1)
        object.__setattr__(self, "stop", as_stop(self.stop))

    async def steps_after(self, tree: Tree, points: list[Point]) -> list[Point]:
        return distinct(await tree.extend(points, self.step_tokens, self.stop))


@dataclass(frozen=True, kw_only=True)
class Beam(StepPolicy):
    """Keep the `beams` best-scored steps of each level. A level shrinks to what the budget could finish."""

    beams: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("beams")

    async def grow(self, tree: Tree) -> None:
        kept = [tree.root] * self.beams
        while kept:
            count = min(len(kept) * self.width, *map(tree.affordable, kept))
            steps = await self.steps_after(tree, [point for point in kept for _ in range(self.width)][:count])
            ranked = [steps[index] for index in (-tree.score(steps)).argsort(kind="stable")]
            kept = [step for step in ranked[: self.beams] if not step.ended]


@dataclass(frozen=True, kw_only=True)
class BestFirst(StepPolicy):
    """Expand the open node with the highest log-probability over (its steps to the power `alpha`).

    expansions: per pass. The last one runs to the response's end, as does any that the budget has no rival for.
    """

    width: int = 2
    alpha: float = 0.5
    expansions: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("expansions")
        require_between("alpha", self.alpha, 0, 1)

    async def grow(self, tree: Tree) -> None:
        order = itertools.count()
        queue = [(0.0, next(order), 0, tree.root)]  # minus the score, a tie-breaker, steps so far, the node
        for expansion in range(1, self.expansions + 1):
            if not queue or tree.spent:
                return
            _, _, length, node = heapq.heappop(queue)
            if expansion == self.expansions or tree.affordable(node) < max(self.width, 2):
                await tree.extend([node])
                continue
            for step in await self.steps_after(tree, [node] * self.width):
                if not step.ended:
                    score = step.log_probability / (length + 1) ** self.alpha
                    heapq.heappush(queue, (-score, next(order), length + 1, step))

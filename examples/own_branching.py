"""A new branching rule: keep the first half of the most confident response, and redraw the rest.

lightsearch reason search=[chains,examples/own_branching.py:SecondThoughts]
"""

from dataclasses import dataclass

from lightsearch.mcts import Point, SequencePolicy, Tree


@dataclass(frozen=True, kw_only=True)
class SecondThoughts(SequencePolicy):
    drafts: int = 4
    redraws: int = 4

    async def grow(self, tree: Tree) -> None:
        drafts = await tree.extend([tree.root] * self.drafts)
        if drafts:  # none, if the budget ran out
            best = drafts[tree.score(drafts).argmax()]
            await tree.extend([Point(best.sequence, best.offset // 2)] * self.redraws)

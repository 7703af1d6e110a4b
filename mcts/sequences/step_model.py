"""The adapter that lets PUCT and Gumbel search a sampler's steps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from lightsearch.errors import require_whole
from lightsearch.jit import Array
from lightsearch.mcts.model import Prediction
from lightsearch.mcts.policies import PUCT
from lightsearch.mcts.sequences.forest import Forest
from lightsearch.mcts.sequences.points import Point
from lightsearch.mcts.sequences.sampler import Scorer, release
from lightsearch.mcts.sequences.steps import StepPolicy
from lightsearch.mcts.sequences.tree import Tree

_TREES_IN_STEP = 64


@dataclass(eq=False)
class Step:
    """A state of `StepModel`. point: the response so far; None if the budget did not cover it."""

    tree: Tree
    point: Point | None
    value: float = 0.0
    children: dict[int, Step] = field(default_factory=dict, repr=False)

    @property
    def ended(self) -> bool:
        return self.point is None or self.point.ended


class StepModel:
    """A `Sampler` with a `Scorer`, as a `Model` whose actions are `width` sampled steps.

    A slot's step is drawn when search first takes it. The steps come from the model's own distribution, so
    Sampled MuZero's corrected prior over them is uniform. The only reward is the score of a response's end.

    rollouts: value a step by finishing its response, which then fills slot 0 of the nodes below, and not by its
        own score. Default: unless the scorer has `scores_steps`.
    steps: `width`, `stop`, `step_tokens`, and the budget per root, `tokens`.
    """

    seeded = True

    def __init__(self, sampler: Any, scorer: Scorer | None = None, rollouts: bool | None = None, **steps: Any) -> None:
        self.forest, self._steps = Forest(sampler, scorer), StepPolicy(**steps)
        self._rollouts = not getattr(self.forest.scorer, "scores_steps", False) if rollouts is None else rollouts
        self.trees: list[Tree] = []  # those of the latest search

    def start(self, observations: Any, seeds: Array) -> tuple[Array, Prediction]:
        """observations: the sampler's, or trees to grow further."""
        if len(observations) and isinstance(next(iter(observations)), Tree):
            self.trees = list(observations)
        else:
            for tree in self.trees:
                release(self.forest.sampler, tree.root.prompt)
            self.trees = list(self.forest.plant(observations, seeds, self._steps.tokens))
        roots = [Step(tree, tree.root) for tree in self.trees]
        list(self.forest.run((self._evaluate(root.tree, [root]) for root in roots), at_once=True))
        return self._predict(roots)

    def step(self, state: Array, actions: Array) -> tuple[Array, Prediction]:
        edges = list(zip(state, actions.tolist(), strict=True))
        new: dict[Tree, list[tuple[Step, int]]] = defaultdict(list)
        for parent, slot in dict.fromkeys(edges):
            if slot not in parent.children:
                new[parent.tree].append((parent, slot))
        list(self.forest.run((self._expand(*item) for item in new.items()), at_once=True))
        return self._predict([parent.children[slot] for parent, slot in edges])

    async def _draw(self, tree: Tree, edges: list[tuple[Step, int]]) -> list[Step]:
        points = [parent.point for parent, _ in edges if parent.point]
        ends = await tree.extend_each(points, self._steps.step_tokens, self._steps.stop)
        for (parent, slot), end in zip(edges, ends, strict=True):
            parent.children[slot] = Step(tree, end)
        return [parent.children[slot] for parent, slot in edges]

    async def _expand(self, tree: Tree, edges: list[tuple[Step, int]]) -> None:
        await self._evaluate(tree, await self._draw(tree, edges))

    async def _evaluate(self, tree: Tree, steps: list[Step]) -> None:
        lines = [[step] for step in steps]
        to_finish = lines
        if not self._rollouts:  # only where the next round of steps could spend the last chance of an answer
            at_risk = not tree.leaves and tree.affordable(tree.root) <= self._steps.width
            to_finish = [line for line in lines if not line[-1].ended][:at_risk]
        while unfinished := [line for line in to_finish if not line[-1].ended]:
            going_on = unfinished[: tree.affordable(unfinished[0][-1].point or tree.root)]
            for line, step in zip(going_on, await self._draw(tree, [(each[-1], 0) for each in going_on]), strict=True):
                line.append(step)
        tree.score([line[-1].point for line in lines if line[-1].point])
        for line in lines:
            for step in line:
                step.value = tree.scores[line[-1].point] if line[-1].point else min(tree.scores.values(), default=0)

    def _predict(self, steps: list[Step]) -> tuple[Array, Prediction]:
        value, ended = np.array([step.value for step in steps]), np.array([step.ended for step in steps], bool)
        logits = np.zeros((len(steps), self._steps.width), np.float32)
        return np.array(steps, object), Prediction(logits, value * ~ended, value * ended, ~ended)


@dataclass(frozen=True, kw_only=True)
class StepSearch(StepPolicy):
    """A game's `policy` over a `StepModel`, with a budget and leaves like any policy here. A pass is one search."""

    policy: Any = field(default_factory=lambda: PUCT(32, unvisited="parent"))
    rollouts: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("simulations", getattr(self.policy, "simulations", 1), 1)

    def stream(self, forest: Forest, observations: Any, *, seed: Any, tokens: Any = None) -> Iterator[Tree]:
        steps = {"width": self.width, "stop": self.stop, "step_tokens": self.step_tokens}
        model = StepModel(forest.sampler, forest.scorer, self.rollouts, **steps)
        waiting = forest.plant(observations, seed, self.tokens if tokens is None else tokens)
        trees: list[Tree] = []
        try:
            while trees := trees + list(islice(waiting, _TREES_IN_STEP - len(trees))):
                before = {tree: tree.tokens for tree in trees}
                self.policy.search(model, trees, seed=np.array([tree.rng.integers(2**63) for tree in trees]))
                done = [tree for tree in trees if tree.spent or tree.budget is None or tree.tokens == before[tree]]
                trees = [tree for tree in trees if tree not in done]
                for tree in done:
                    release(forest.sampler, tree.root.prompt)
                    yield tree
        finally:
            for tree in trees:
                release(forest.sampler, tree.root.prompt)

"""Grow many trees side by side on one sampler."""

import inspect
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lightsearch.errors import InputError
from lightsearch.mcts.search import per_root
from lightsearch.mcts.sequences.model_sampler import ModelSampler
from lightsearch.mcts.sequences.sampler import Confidence, InRounds, QueuedSampler, Request, Scorer, release
from lightsearch.mcts.sequences.tree import Tree

type Rule = Callable[[Tree], Coroutine[Any, Any, Any]]


@dataclass
class _Job:
    coroutine: Coroutine[Any, Any, Any]
    awaited: int = 0


class Forest:
    """Batches the forks of all trees, and holds each tree to its budget.

    model: a `Sampler`, or a single-player `Model`, which is then sampled from its own priors.
    scorer: default: the sampler itself if it has `score`, and otherwise its `Confidence`.
    """

    def __init__(self, model: Any, scorer: Scorer | None = None) -> None:
        if not hasattr(model, "extend") and not hasattr(model, "step"):
            raise InputError(f"{type(model).__name__} is neither a Sampler nor a Model: it has no extend or step")
        self.sampler = model if hasattr(model, "extend") else ModelSampler(model)
        self.scorer: Any = scorer or (self.sampler if hasattr(self.sampler, "score") else Confidence())
        if not hasattr(self.scorer, "score") or not hasattr(self.scorer, "uses_reference"):
            raise InputError("a scorer needs a method score(nodes), and uses_reference = True or False")
        self._queue = self.sampler if isinstance(self.sampler, QueuedSampler) else InRounds(self.sampler)

    def plant(self, observations: Any, seed: Any, tokens: Any = None) -> Iterator[Tree]:
        """A bare tree for each observation. seed, tokens: one per tree, or one for all."""
        roots = self.sampler.start(observations)
        seeds = per_root("seed", seed, len(roots), 2**32).tolist()
        budgets = [None] * len(roots) if tokens is None else per_root("the token budget", tokens, len(roots)).tolist()
        if any(budget is not None and budget < 0 for budget in budgets):
            raise InputError("a token budget cannot be negative")
        return (Tree(index, root, self.scorer, seeds[index], budgets[index]) for index, root in enumerate(roots))

    def grow(self, rule: Rule, trees: Iterable[Tree]) -> Iterator[Tree]:
        """Apply `rule` to each tree, again and again while it has a budget to fill. Trees come out as they finish."""
        if not inspect.iscoroutinefunction(rule):
            raise InputError("a branching rule is written `async def grow(self, tree)`, and awaits tree.extend(...)")

        async def fill(tree: Tree) -> Tree:
            try:
                while not tree.spent:
                    before = tree.tokens
                    tree.passes.append(await rule(tree))
                    if tree.budget is None or tree.tokens == before:
                        break
            finally:
                release(self.sampler, tree.root.prompt)
            return tree

        return self.run(map(fill, trees))

    def run[Outcome](
        self, coroutines: Iterable[Coroutine[Any, Any, Outcome]], at_once: bool = False
    ) -> Iterator[Outcome]:
        """Drive coroutines that each extend one tree. Unless `at_once`, the next starts when the sampler has room."""
        queue, unstarted = self._queue, iter(coroutines)
        queue.require_idle()
        ready: deque[_Job] = deque()
        owners: dict[Request, _Job] = {}
        try:
            while True:
                if not ready and (at_once or not owners or queue.has_room) and (new := next(unstarted, None)):
                    ready.append(_Job(new))
                if ready:
                    job = ready.popleft()
                    try:
                        requests = job.coroutine.send(None)
                    except StopIteration as finished:
                        yield finished.value
                        continue
                    if type(requests) is not list:
                        raise InputError("a branching rule may await tree.extend(...) only: no event loop runs it")
                    job.awaited = len(requests)
                    for request in requests:
                        owners[request] = job
                        queue.submit(request)
                elif owners:
                    for request in queue.collect():
                        job = owners.pop(request)
                        job.awaited -= 1
                        if not job.awaited:
                            ready.append(job)
                else:
                    return
        finally:
            queue.cancel()
            for job in (*ready, *owners.values()):
                job.coroutine.close()

"""Which problems come next: rounds over the training set, with DeepSearch's hard set and cached solutions."""

from typing import Any

import numpy as np

from lightsearch.games import Problem
from lightsearch.mcts import Chains, Forest, SequencePolicy, Tree
from lightsearch.mcts.sequences.tree import in_order
from lightsearch.tuning.collection import Collector, Group, select_included
from lightsearch.tuning.config import TuningConfig
from lightsearch.tuning.credit import Credit
from lightsearch.world_models.language.text import decode_response


class Curriculum:
    """A round takes each problem of the hard set once, in a random order. Without screening, all stay hard.

    solutions: the cached ones' token ids, by the problem's index.
    """

    def __init__(
        self,
        config: TuningConfig,
        problems: list[Problem],
        collector: Collector,
        policy: SequencePolicy,
        credit: Credit,
    ) -> None:
        self._config, self._problems, self._collector = config, problems, collector
        self._policy, self._credit, self._rng = policy, credit, np.random.default_rng([config.seed, 1])
        self._waiting: list[int] = []
        self._still_hard: list[int] = []
        self.solutions: dict[int, list[list[int]]] = {}
        self.round = self.tokens = self.cache_hits = 0

    @property
    def hard_problems(self) -> int:
        """Those that no screening has dropped."""
        return len(self._waiting) + len(self._still_hard)

    def _search(self, policy: SequencePolicy, indices: list[int], tokens: int | None = None) -> list[Tree]:
        problems = [self._problems[index] for index in indices]
        return self._collector.search(policy, problems, self._rng.integers(2**63, size=len(indices)), tokens)

    def _screen(self, indices: list[int]) -> list[int]:
        """Those that plain samples seldom solve."""
        settings = self._config.hard_set
        if not settings.samples:
            return indices
        trees = self._search(Chains(chains=settings.samples), indices)
        self.tokens += sum(tree.tokens for tree in trees)
        hard_indices = []
        for index, tree in zip(indices, trees, strict=True):
            verdicts = select_included(self._collector.judge(tree)).values()
            if sum(verdict.correct for verdict in verdicts) <= settings.share * len(verdicts):
                hard_indices.append(index)
        return hard_indices

    def _take(self, count: int) -> list[int]:
        """The next hard problems: fewer at a round's end. Once none is left, all come back."""
        if not self._waiting:
            self._waiting = self._rng.permutation(self._still_hard or len(self._problems)).tolist()
            self._still_hard, self.round = [], self.round + 1
        taken: list[int] = []
        for _ in range(4):  # a step stays short, however easy the problems have become
            if self._waiting and len(taken) < count:
                taken += self._screen([self._waiting.pop() for _ in range(min(count - len(taken), len(self._waiting)))])
        self._still_hard += taken
        return taken

    def _from_cache(self, indices: list[int]) -> list[Tree]:
        """No search: the cached solutions, and plain rollouts to make up the number."""
        leaves, forest = self._config.hard_set.cached_leaves, Forest(self._collector.sampler)

        async def fill(tree: Tree) -> None:
            cached = self.solutions[indices[tree.index]][-leaves:]
            await tree.extend([tree.root] * (leaves - len(cached)))
            ends = [tree.root.followed_by(tokens, np.zeros(len(tokens)), True) for tokens in cached]
            tree.ends += ends
            tree.leaves += ends

        self.cache_hits += len(indices)
        problems = [self._problems[index] for index in indices]
        return in_order(forest.grow(fill, forest.plant(problems, self._rng.integers(2**63, size=len(indices)))))

    def _remember(self, index: int, group: Group) -> None:
        """Cache the solutions of a problem that was solved, but seldom."""
        settings, known = self._config.hard_set, self.solutions.get(index, [])
        correct = [leaf.tokens.tolist() for leaf in group.advantages if group.verdicts[leaf].correct]
        if settings.samples and settings.cached_leaves and 0 < len(correct) <= settings.share * len(group.advantages):
            self.solutions[index] = known + [tokens for tokens in correct if tokens not in known]

    def _groups(self, indices: list[int]) -> list[Group]:
        cached = [index for index in indices if index in self.solutions]
        new = [index for index in indices if index not in self.solutions]
        trees = self._search(self._policy, new, self._config.budget.tokens) + self._from_cache(cached)
        self.tokens += sum(tree.tokens for tree in trees)
        groups = [self._collector.group(tree, self._credit) for tree in trees]
        for index, group in zip(new + cached, groups, strict=True):
            self._remember(index, group)
        return groups

    def collect(self) -> tuple[list[Group], list[Group]]:
        """One step's groups: all that were drawn, and those to train on."""
        settings = self._config.learner
        drawn = self._groups(self._take(settings.problems))
        for _ in range(settings.resample):  # DAPO's: replace the groups whose rewards are all alike
            if (missing := settings.problems - sum(group.is_mixed for group in drawn)) > 0:
                drawn += self._groups(self._take(missing))
        return drawn, [group for group in drawn if group.is_mixed or not settings.resample]

    def _is_solution(self, index: int, tokens: list[int]) -> bool:
        problem = self._problems[index]
        root = self._collector.sampler.start([problem])[0]
        response = decode_response(self._collector.sampler, root.followed_by(tokens, np.zeros(len(tokens)), True))
        return self._collector.verifier.judge(response, problem).correct

    def regrade_solutions(self) -> int:
        """Remove the cached solutions that the verifier now rejects, and return their number."""
        removed_count = 0
        for index, stored in list(self.solutions.items()):
            self.solutions[index] = [tokens for tokens in stored if self._is_solution(index, tokens)]
            removed_count += len(stored) - len(self.solutions[index])
            if not self.solutions[index]:
                del self.solutions[index]
        return removed_count

    def restore_screened_problems(self) -> None:
        """Return every problem that screening dropped to the hard set, to be screened again in the next round."""
        if self.round:
            self._still_hard += sorted(set(range(len(self._problems))) - {*self._waiting, *self._still_hard})

    def state(self) -> dict[str, Any]:
        counts = {"round": self.round, "tokens": self.tokens, "cache_hits": self.cache_hits}
        sets = {"waiting": self._waiting, "still_hard": self._still_hard, "solutions": self.solutions}
        return counts | sets | {"rng": self._rng.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> None:
        self.round, self.tokens, self.cache_hits = state["round"], state["tokens"], state["cache_hits"]
        self._waiting, self._still_hard, self.solutions = state["waiting"], state["still_hard"], state["solutions"]
        self._rng.bit_generator.state = state["rng"]

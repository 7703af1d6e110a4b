"""The rollouts of a language model's training, on workers. They always have the newest weights."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from lightsearch.config.code import Code
from lightsearch.games import Problem, Verifier
from lightsearch.mcts import Confidence, SequencePolicy, Tree
from lightsearch.mcts.search import per_root
from lightsearch.mcts.sequences.tree import in_order
from lightsearch.scaling.pool import Pool, Seat
from lightsearch.scaling.weights import as_arrays, as_tensors
from lightsearch.tuning.collection import Collector
from lightsearch.tuning.config import TuningConfig
from lightsearch.tuning.credit import Verdicts
from lightsearch.tuning.weights import Trainee, load_start


class _Worker:
    def __init__(self, config: TuningConfig, model: Any, verifiers: list[Verifier], seat: Seat) -> None:
        torch.set_num_threads(seat.threads)
        config.device, config.loss = seat.device, dataclasses.replace(config.loss, kl=0)
        network, tokenizer = load_start(config, model)
        self._trainee, self._verifiers, self._version = Trainee(config, network), verifiers, 0
        self._sampler = self._trainee.sampler(tokenizer)

    def search(
        self, version: int, weights: Any, verifier: int, sampling: Any, first: int, *arguments: Any
    ) -> list[tuple[Tree, Verdicts, bool]]:
        """Each tree, its verdicts, and whether it used a reference. first: the index of the first."""
        if version != self._version:
            self._trainee.packed.network.load_state_dict(as_tensors(weights), strict=False)
            self._sampler.refresh()
        self._version, self._sampler.sampling = version, sampling
        collector, found = Collector(self._sampler, self._verifiers[verifier]), []
        for tree in collector.search(*arguments):
            found.append((tree, collector.judge(tree), tree.used_reference))
            tree.index, tree.scorer = first + tree.index, Confidence()  # the real one holds the whole model
        return found


class RolloutWorkers:
    def __init__(self, config: TuningConfig, code: Code, model: Any, verifiers: list[Verifier]) -> None:
        build, self.verifiers = partial(_Worker, config, model, verifiers), verifiers
        self.pool = Pool(config.backend, config.workers, code, build, config.learner.problems)
        self.version, self.weights = 0, None

    def publish(self, weights: dict[str, Tensor]) -> None:
        self.version, self.weights = self.version + 1, self.pool.share(as_arrays(weights))

    def collector(self, sampler: Any, verifier: Verifier) -> Collector:
        return _RemoteCollector(sampler, verifier, self)


class _RemoteCollector(Collector):
    def __init__(self, sampler: Any, verifier: Verifier, workers: RolloutWorkers) -> None:
        super().__init__(sampler, verifier)
        self._workers, self._verdicts = workers, WeakKeyDictionary[Tree, Verdicts]()

    def search(self, policy: SequencePolicy, problems: Sequence[Problem], seed: Any, tokens: Any = None) -> list[Tree]:
        workers, seeds = self._workers, per_root("seed", seed, len(problems), 2**32)
        common = workers.version, workers.weights, workers.verifiers.index(self.verifier), self.sampler.sampling
        size = max(-(-len(problems) // workers.pool.count), 1)
        jobs = (
            (*common, first, policy, problems[first : first + size], seeds[first : first + size], tokens)
            for first in range(0, len(problems), size)
        )
        trees = []
        for found in workers.pool.map("search", jobs):
            for tree, verdicts, used_reference in found:
                self._verdicts[tree], tree.scorer = verdicts, self.scorer(used_reference)
                trees.append(tree)
        return in_order(trees)

    def judge(self, tree: Tree) -> Verdicts:
        return self._verdicts[tree] if tree in self._verdicts else super().judge(tree)

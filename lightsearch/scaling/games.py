"""Collection and reanalysis on workers. Each plays some of the games, which are columns of the replay buffer."""

import copy
import dataclasses
from collections import deque
from functools import partial
from typing import Any

import numpy as np
import torch

from lightsearch.config.code import Code
from lightsearch.config.parts import build_model, build_network, build_policy, build_problem
from lightsearch.config.schema import Config
from lightsearch.devices.placement import place
from lightsearch.jit import Array
from lightsearch.scaling.pool import Pool, Seat
from lightsearch.scaling.weights import as_arrays, as_tensors
from lightsearch.training.collector import Collector
from lightsearch.training.learner import Learner
from lightsearch.training.playing import build_collector, cooled
from lightsearch.training.reanalysis import Reanalyser, Revision, search_again
from lightsearch.training.replay import ReplayBuffer


def _columns(games: int, index: int, count: int) -> slice:
    return slice(games * index // count, games * (index + 1) // count)


@dataclasses.dataclass
class _Report:
    """One worker's iteration. steps, games and finished count only what is new."""

    is_first: bool
    rows: dict[str, Array]  # [moves, its games, ...]
    steps: int
    games: int
    finished: list[tuple[float, int]]
    best: dict[str, Any] | None
    revised: list[dict[str, Array]]


class _Worker:
    def __init__(self, config: Config, code: Code, seed: int, seat: Seat) -> None:
        torch.set_num_threads(seat.threads)
        columns = _columns(config.selfplay.games, seat.index, seat.count)
        self._config, config.selfplay.games = config, columns.stop - columns.start
        problem = build_problem(config, code, config.selfplay.games)
        self._policy = build_policy("search", config.search, code)
        placement = place(config.device, config.resident, seat.device)
        self._model = build_model(
            config,
            problem,
            build_network(config, problem, code),
            placement,
            config.precision,
            config.selfplay.cache_megabytes,
        )
        rng = np.random.default_rng([seed, seat.index, seat.generation])
        self._collector = build_collector(config, problem, self._policy, self._model, rng)
        self._version: int | None = None

    def work(self, version: int, weights: Any, steps: int, moves: int, searches: list[tuple[Any, ...]]) -> _Report:
        collector, is_first, best = self._collector, self._version is None, self._collector.best.record
        if version != self._version:
            self._model.load(as_tensors(weights))
        self._version, collector.policy = version, cooled(self._policy, self._config, steps)
        collector.steps, collector.games, collector.finished = 0, 0, []
        size = moves, self._config.selfplay.games
        rows = {name: np.empty((*size, *shape), dtype) for name, (dtype, shape) in collector.fields.items()}
        for move in range(moves):
            for name, values in collector.step().items():
                rows[name][move] = values
        # Ray hands over arrays that cannot be written to.
        revised = [search_again(self._policy, self._model, *search) for search in copy.deepcopy(searches)]
        best = None if collector.best.record is best else collector.best.record
        return _Report(is_first, rows, collector.steps, collector.games, collector.finished, best, revised)


class GameWorkers:
    """They run `backend.lag` iterations ahead of the learner, and never further. tally: takes their counts."""

    def __init__(
        self,
        config: Config,
        code: Code,
        tally: Collector,
        replay: ReplayBuffer,
        reanalyser: Reanalyser | None,
        seed: int,
    ) -> None:
        self._lag, self._tally, self._replay, self._reanalyser = config.backend.lag, tally, replay, reanalyser
        self.pool = Pool(config.backend, config.workers, code, partial(_Worker, config, code, seed), replay.games)
        self._unsent: list[Revision] = []
        self._sent: deque[tuple[int, list[list[Revision]]]] = deque()  # each request's version, and its reanalysis
        self._version, self._weights = -1, None
        self._turn = self._staleness = 0
        if reanalyser:
            reanalyser.submit = self._unsent.append  # type: ignore[method-assign, assignment]

    def _request(self, learner: Learner, moves: int) -> None:
        pool = self.pool
        if learner.updates != self._version:
            self._version, self._weights = learner.updates, pool.share(as_arrays(learner.average))
        shares = [self._unsent[(index - self._turn) % pool.count :: pool.count] for index in range(pool.count)]
        self._turn += len(self._unsent)
        self._unsent.clear()
        self._sent.append((self._version, shares))
        for index, revisions in enumerate(shares):
            searches = [revision.search for revision in revisions]
            pool.submit(index, "work", self._version, self._weights, self._tally.steps, moves, searches)

    def collect(self, learner: Learner, moves: int) -> None:
        """Ask for an iteration with the newest weights, and store the oldest that was asked for."""
        while len(self._sent) <= self._lag:
            self._request(learner, moves)
        (version, shares), replay, tally = self._sent.popleft(), self._replay, self._tally
        reports: list[_Report] = [self.pool.result(index) for index in range(self.pool.count)]
        self._staleness = max(self._staleness, learner.updates - version)
        for index, (report, revisions) in enumerate(zip(reports, shares, strict=True)):
            if report.is_first:
                replay.cut(_columns(replay.games, index, len(reports)))
            tally.steps, tally.games = tally.steps + report.steps, tally.games + report.games
            tally.finished += report.finished
            if report.best:
                tally.best.keep(report.best | {"found_at_step": tally.steps})
            for revision, targets in zip(revisions, report.revised, strict=True):
                self._reanalyser.store(revision, targets)  # type: ignore[union-attr]
        rows = {name: np.concatenate([report.rows[name] for report in reports], 1) for name in tally.fields}
        for move in range(len(rows["action"])):
            replay.add(**{name: values[move] for name, values in rows.items()})

    def metrics(self) -> dict[str, float]:
        """staleness: the most updates that the learner had made since the weights of a batch."""
        staleness, self._staleness = self._staleness, 0
        return {
            "workers/count": self.pool.count,
            "workers/replaced": self.pool.replaced,
            "workers/staleness": staleness,
        }

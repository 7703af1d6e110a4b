"""`reason`'s searches, on workers. Only they load the model."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from lightsearch.config.code import Code
from lightsearch.games import Problem, ReasoningTask
from lightsearch.mcts import SequencePolicy
from lightsearch.reasoning.config import ReasonConfig
from lightsearch.reasoning.solver import Solver
from lightsearch.scaling.pool import Pool, Seat

_BRANCHES_PER_PROBLEM = 8  # about; a worker is given as many problems at once as fill its batch


class _Worker(Solver):
    def __init__(self, config: ReasonConfig, task: ReasoningTask, seat: Seat) -> None:
        torch.set_num_threads(seat.threads)
        super().__init__(dataclasses.replace(config, device=seat.device), task)

    def all_records(self, policy: SequencePolicy, problems: list[Problem]) -> list[dict[str, Any]]:
        return list(self.records(policy, problems))


class RemoteSolver(Solver):
    def __init__(self, config: ReasonConfig, task: ReasoningTask, code: Code) -> None:
        build = partial(_Worker, config, ReasoningTask(task.problems[:1], task.verifier))
        self._pool = Pool(config.backend, config.workers, code, build, len(task.problems))
        self._most = max(config.batch // _BRANCHES_PER_PROBLEM, 1)

    def describe(self) -> tuple[str, str]:
        text, served = self._pool.call(0, "describe")
        return f"{text} on {self._pool.count} workers", served

    def faults(self, problems: list[Problem]) -> dict[int, str]:
        return self._pool.call(0, "faults", problems)

    def warm_up(self, policy: SequencePolicy, problem: Problem) -> None:
        list(self._pool.map("warm_up", [(policy, problem)] * self._pool.count))

    def records(self, policy: SequencePolicy, problems: list[Problem]) -> Iterator[dict[str, Any]]:
        size = min(-(-len(problems) // self._pool.count), self._most)
        jobs = ((policy, problems[first : first + size]) for first in range(0, len(problems), size))
        for records in self._pool.map("all_records", jobs):
            yield from records

    def regrade(self, record: dict[str, Any], problem: Problem) -> dict[str, Any]:
        return self._pool.call(0, "regrade", record, problem)

    def close(self) -> None:
        self._pool.close()

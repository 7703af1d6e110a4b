"""Set up a collector, in the training loop or in a worker."""

import copy
import dataclasses
from typing import Any

import numpy as np

from lightsearch.config.schema import Config
from lightsearch.games import Environments, Rules
from lightsearch.mcts import PUCT, SearchPolicy
from lightsearch.training.collector import Collector
from lightsearch.training.interaction import EnvironmentCollector
from lightsearch.training.selfplay import SelfPlayCollector
from lightsearch.training.timing import Stopwatch
from lightsearch.world_models import NetworkModel


def build_collector(
    config: Config, problem: Rules | Environments, policy: SearchPolicy, model: Any, rng: np.random.Generator
) -> Collector:
    if isinstance(problem, Environments):
        return EnvironmentCollector(problem, policy, model, rng)
    return SelfPlayCollector(problem, policy, model, config.selfplay, rng)


def with_stopwatch(problem: Any, model: Any, stopwatch: Stopwatch) -> tuple[Any, Any]:
    """The same two, with their time counted as "environment" and "network"."""
    timed, model = stopwatch.timed, copy.copy(model)
    if isinstance(problem, Rules):
        problem = copy.copy(problem)
        problem.advance = timed("environment", problem.advance)
    else:
        problem.step, problem.restart = timed("environment", problem.step), timed("environment", problem.restart)
    if isinstance(model, NetworkModel):
        model.rules, model.evaluator = problem, timed("network", model.evaluator)
    else:
        model.start, model.step = timed("network", model.start), timed("network", model.step)
    return problem, model


def cooled(policy: SearchPolicy, config: Config, steps: int) -> SearchPolicy:
    """A schedule halves PUCT's temperature when half of it has passed, and again at three quarters."""
    if not (schedule := config.learner.schedule_steps) or not isinstance(policy, PUCT):
        return policy
    halvings = (steps >= schedule / 2) + (steps >= 3 * schedule / 4)
    return dataclasses.replace(policy, temperature=policy.temperature / 2**halvings)

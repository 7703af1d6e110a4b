"""A few seeded random episodes, which show a change that the source does not, such as an edited data file."""

import itertools
import random
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from lightsearch.config.code import Code
from lightsearch.config.parts import build_problem
from lightsearch.config.schema import Config
from lightsearch.games import CHANCE, OVER, Environments, Rules

type Trace = list[list[float]]  # for each step, a few numbers that summarise it

_EPISODE_COUNT = 4
_MAX_EPISODE_LENGTH = 40
_TIMEOUT = 0.3  # seconds; the traces of a slow environment are compared for as far as both go
_TOLERANCE = 1e-4  # another machine may round differently


def _summarise(*arrays: Any) -> list[float]:
    """Return the sums of the positive and of the negative entries, each weighted by its index."""
    values = np.nan_to_num(np.concatenate([np.ravel(array) for array in arrays]).astype(np.float32)).astype(float)
    values *= 1 + np.arange(len(values)) * 0.618 % 1
    return [values[values > 0].sum(), values[values < 0].sum()]


def _trace_game(rules: Rules, seed: int) -> Iterator[list[float]]:
    rng = random.Random(seed)
    position = rules.start()
    while True:
        player = position.player[0]
        visible: Any = []
        if player != OVER:
            visible = position.odds if player == CHANCE else position.observation
        yield [*_summarise(visible, position.legal), player, position.returns[0]]
        if player == OVER:
            return
        position = rules.step(position, [rng.choice(np.flatnonzero(position.legal[0]).tolist())])


def _trace_environment(environments: Environments, seed: int) -> Iterator[list[float]]:
    rng = np.random.default_rng(seed)
    environments.restart(np.arange(1), np.array([seed]))
    while True:
        observation = environments.history[0, -1]
        parts = [observation[name] for name in observation.dtype.names]
        yield [*_summarise(*parts, environments.legal), environments.over[0], environments.scores[0]]
        if environments.over[0]:
            return
        environments.step(environments.actions.draw(environments.legal, rng))


def _take_steps(episodes: Iterator[Iterator[list[float]]]) -> Trace:
    trace: Trace = []
    deadline = float("inf")
    for episode in episodes:
        for summary in itertools.islice(episode, _MAX_EPISODE_LENGTH):
            trace.append([float(f"{float(value):.7g}") for value in summary])
            if len(trace) == 2:  # after any compilation
                deadline = time.monotonic() + _TIMEOUT
            if time.monotonic() > deadline:
                return trace
    return trace


def record_trace(config: Config, code: Code) -> Trace:
    problem = build_problem(config, code)
    if isinstance(problem, Rules):
        return _take_steps(_trace_game(problem, seed) for seed in range(_EPISODE_COUNT))
    with closing(problem):
        return _take_steps(_trace_environment(problem, seed) for seed in range(_EPISODE_COUNT))


def are_traces_equal(first: Trace, second: Trace) -> bool:
    length = min(len(first), len(second))
    return np.allclose(first[:length], second[:length], rtol=_TOLERANCE, atol=1e-9)


def record_repeatable_trace(config: Config, code: Code, repeat_count: int) -> Trace:
    """Return a trace that `repeat_count` further ones equal, or an empty one if the seed does not determine it."""
    trace = record_trace(config, code)
    is_repeatable = all(are_traces_equal(trace, record_trace(config, code)) for _ in range(repeat_count))
    return trace if is_repeatable else []

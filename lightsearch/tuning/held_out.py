"""Problems that are never trained on, and a model's accuracy on them."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.config.code import Code
from lightsearch.errors import InputError
from lightsearch.evaluation.intervals import wilson_interval
from lightsearch.games import Problem, ReasoningTask, Verifier
from lightsearch.games.reasoning.countdown import puzzle_of
from lightsearch.games.reasoning.generated import GENERATED
from lightsearch.games.reasoning.verifiers import CountdownVerifier
from lightsearch.mcts import Chains
from lightsearch.reasoning.parts import build_task
from lightsearch.tuning.collection import Collector
from lightsearch.tuning.config import TuningConfig

_GENERATED_PROBLEMS = 10_000
_MOST_HELD_OUT = 0.2  # of a task that has to give up its own rows


def _key(problem: Problem, verifier: Verifier) -> str:
    """Equal for the same problem. A puzzle is the same in any order of its numbers."""
    if isinstance(verifier, CountdownVerifier):
        numbers, target = puzzle_of(problem, verifier.target)
        return str((sorted(numbers), target))
    return json.dumps(problem.messages, default=str)


def _own_held_out(config: TuningConfig, code: Code) -> ReasoningTask | None:
    """From `held_out.task`, or the test split of a task that has one."""
    settings = config.held_out
    if settings.task:
        arguments = config.task_args if settings.task == config.task else {}
        other = dataclasses.replace(
            config, task=settings.task, task_args=arguments, split=None, limit=settings.problems
        )
        return build_task(other, code, "held_out.task")
    if _is_one_table(config):
        return None
    return build_task(dataclasses.replace(config, split=None, limit=settings.problems), code)


def _is_one_table(config: TuningConfig) -> bool:
    return config.task not in GENERATED and (Path(str(config.task)).is_file() or str(config.task).startswith("python:"))


def split_task(config: TuningConfig, code: Code) -> tuple[ReasoningTask, ReasoningTask]:
    """The training problems and the held-out ones. No prompt is in both."""
    split = config.split or (None if _is_one_table(config) else "train")
    limit = config.limit or (_GENERATED_PROBLEMS if config.task in GENERATED else None)
    training, held_out = (
        build_task(dataclasses.replace(config, split=split, limit=limit), code),
        _own_held_out(config, code),
    )
    keys = [_key(problem, training.verifier) for problem in training.problems]
    first = [] if held_out is None else [_key(each, held_out.verifier) for each in held_out.problems[: len(keys)]]
    if held_out is None or (not config.held_out.task and first == keys[: len(first)]):  # there is no other split
        count = min(config.held_out.problems, max(round(_MOST_HELD_OUT * len(keys)), 1))
        rows = np.sort(np.random.default_rng(0).permutation(len(keys))[:count])  # the same for every seed
        held_out = ReasoningTask([training.problems[row] for row in rows], training.verifier)
    taken = {_key(problem, held_out.verifier) for problem in held_out.problems}
    training.problems = [problem for problem, key in zip(training.problems, keys, strict=True) if key not in taken]
    if not training.problems:
        raise InputError("no problem is left to train on: every one is among those held out")
    return training, held_out


def measure(collector: Collector, problems: list[Problem], temperature: float, seed: int) -> dict[str, Any]:
    """One response to each problem. answered: the share that finished with a final answer, right or wrong."""
    sampler, usual = collector.sampler, collector.sampler.sampling
    sampler.sampling = dataclasses.replace(usual, temperature=temperature)
    try:
        trees = collector.search(Chains(chains=1), problems, seed)
    finally:
        sampler.sampling = usual
    verdicts = [verdict for tree in trees for verdict in collector.judge(tree).values()]
    correct, count = sum(verdict.correct for verdict in verdicts), len(problems)
    rewards = [verdict.reward for verdict in verdicts if not verdict.excluded]
    return {
        "problems": count,
        "accuracy": correct / count,
        "accuracy_interval": list(wilson_interval(correct / count, count)),
        "mean_reward": sum(rewards) / max(len(rewards), 1),
        "answered": sum(verdict.answer is not None for verdict in verdicts) / count,
        "length": sum(tree.tokens for tree in trees) / count,
        "verifier_failures": sum(verdict.failure is not None for verdict in verdicts),
    }

"""From problems to graded trees, with a model in this process or behind a server."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lightsearch.games import Problem, ReasoningTask
from lightsearch.mcts import Confidence, Forest, Scorer, SequencePolicy
from lightsearch.reasoning.config import ReasonConfig
from lightsearch.reasoning.grading import Grader, can_judge
from lightsearch.reasoning.parts import build_sampler, prompt_faults
from lightsearch.reasoning.regrading import regrade_record, restore_tree
from lightsearch.world_models import Reference, RewardModel


class Solver:
    def __init__(self, config: ReasonConfig, task: ReasoningTask) -> None:
        self._config, self._task = config, task
        self._sampler = sampler = build_sampler(config)
        self._scorers: dict[str, Scorer] = {"confidence": Confidence(), "reference": Reference(sampler, task.verifier)}
        self._usual = "reward_model" if config.reward_model else "confidence"
        if config.reward_model:
            placement = {"device": config.device, "precision": config.precision}
            self._scorers["reward_model"] = RewardModel(sampler, config.reward_model, **placement)
        rule = config.choose if config.choose != "auto" else "reward_model" if config.reward_model else "vote"
        chooser = self._scorers["confidence" if rule in ("vote", "confidence") else self._usual]
        self._grader = Grader(sampler, task.verifier, chooser, rule)

    def describe(self) -> tuple[str, str]:
        """The model in words, and its name on a server."""
        return str(self._sampler), getattr(self._sampler, "served_model", "")

    def faults(self, problems: list[Problem]) -> dict[int, str]:
        return prompt_faults(problems, self._sampler)

    def _guide(self, policy: SequencePolicy) -> Scorer:
        if self._config.scorer != "auto":
            return self._scorers[self._config.scorer]
        has_reference = can_judge(self._task.verifier, self._task.problems[0])
        return self._scorers["reference" if policy.wants_reference and has_reference else self._usual]

    def warm_up(self, policy: SequencePolicy, problem: Problem) -> None:
        """So that no policy is timed compiling."""
        policy.search(self._sampler, [problem], seed=0, simulations=2)

    def records(self, policy: SequencePolicy, problems: list[Problem]) -> Iterator[dict[str, Any]]:
        """As they finish."""
        seeds = np.array([(self._config.seed << 32) + (problem.number or 0) for problem in problems])
        forest = Forest(self._sampler, self._guide(policy))
        return map(self._grader.record, policy.stream(forest, problems, seed=seeds, tokens=self._config.budget.tokens))

    def regrade(self, record: dict[str, Any], problem: Problem) -> dict[str, Any]:
        """Return the stored `record` of `problem`, with the verdicts and the choice of the current grader."""
        return regrade_record(self._grader, record, restore_tree(record, problem))

    def close(self) -> None:
        pass

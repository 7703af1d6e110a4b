"""From prompts to trees with verdicts and advantages."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightsearch.config.code import Code
from lightsearch.errors import InputError
from lightsearch.games import Problem, Verifier, make_verifier
from lightsearch.games.reasoning.problem import as_problem
from lightsearch.jit import Array
from lightsearch.mcts import Confidence, Forest, Point, Scorer, SequencePolicy, Tree
from lightsearch.mcts.sequences.tree import in_order
from lightsearch.reasoning.grading import can_judge, judge_leaves
from lightsearch.reasoning.searches import build_search
from lightsearch.tuning.credit import Credit, Verdicts, build_credit
from lightsearch.world_models import LocalSampler, Reference
from lightsearch.world_models.language.text import decode_response


def select_included(verdicts: Verdicts) -> Verdicts:
    """Return the verdicts of the responses that belong to their group: all but those whose reward is None."""
    return {leaf: verdict for leaf, verdict in verdicts.items() if not verdict.excluded}


@dataclass
class Group:
    """One problem's rollouts. advantages: [depth] for each leaf to train on."""

    tree: Tree
    verdicts: Verdicts
    advantages: dict[Point, Array]

    @property
    def is_mixed(self) -> bool:
        """Whether its rewards differ at all."""
        return len({verdict.reward for verdict in select_included(self.verdicts).values()}) > 1


class Collector:
    def __init__(self, sampler: Any, verifier: Verifier) -> None:
        self.sampler, self.verifier = sampler, verifier

    def scorer(self, uses_reference: bool) -> Scorer:
        return Reference(self.sampler, self.verifier) if uses_reference else Confidence()

    def search(self, policy: SequencePolicy, problems: Sequence[Problem], seed: Any, tokens: Any = None) -> list[Tree]:
        forest = Forest(self.sampler, self.scorer(policy.wants_reference))
        return in_order(policy.stream(forest, problems, seed=seed, tokens=tokens))

    def judge(self, tree: Tree) -> Verdicts:
        """A truncated or failed response gets 0, or the tree's lowest if that is less: running on must never pay."""
        verdicts = judge_leaves(tree, self.sampler, self.verifier)
        lowest = min((verdict.reward for verdict in verdicts.values()), default=0)
        unrewarded = [leaf for leaf, verdict in select_included(verdicts).items() if leaf.truncated or verdict.failure]
        return verdicts | {leaf: verdicts[leaf]._replace(reward=lowest) for leaf in unrewarded}

    def group(self, tree: Tree, credit: Credit) -> Group:
        verdicts = self.judge(tree)
        included = select_included(verdicts)
        included_tree = copy.copy(tree)
        included_tree.leaves = list(included)
        advantages = credit(included_tree, included) if included else {}
        fits = isinstance(advantages, dict) and all(
            leaf in included and np.shape(values) == (leaf.depth,) and np.isfinite(values).all()
            for leaf, values in advantages.items()
        )
        if not fits:
            raise InputError("a credit rule must return {leaf: a finite advantage for each of its leaf.depth tokens}")
        return Group(tree, verdicts, {leaf: np.asarray(values, np.float64) for leaf, values in advantages.items()})


@dataclass(frozen=True)
class Rollout:
    """One path from a prompt to a leaf. The three lists after `prompt_ids` have an entry for each response token."""

    prompt_index: int
    prompt_ids: list[int]
    token_ids: list[int]
    log_probabilities: list[float]
    advantages: list[float]
    reward: float
    correct: bool
    truncated: bool
    text: str


def rollouts(
    model: Any,
    prompts: Sequence[Any],
    reward: Any = "math",
    *,
    references: Sequence[Any] | None = None,
    search: SequencePolicy | str = "eptree",
    threshold: float = 1.0,
    credit: Any = "treerl",
    seed: int = 0,
    **options: Any,
) -> list[Rollout]:
    """Search each prompt, and give its paths in the prompts' order, for a trainer of your own.

    model: a sampler, or what `LocalSampler` takes, with its `options`. The temperature is 1 unless you set it.
    prompts: questions, lists of chat messages, or `Problem`s. references: the answer to each.
    reward: a verifier, its name, or `reward(response, row)`, whose row has `question` and `answer`.
        A response whose reward is None has no path.
    search: a policy or its name. credit: "treerl", "tree_grpo", "grpo", or a rule of your own.
    """
    if isinstance(prompts, str) or (references is not None and len(references) != len(prompts)):
        raise InputError("prompts must be a list, and references must have an entry for each")
    if hasattr(model, "extend") and options:
        raise InputError(f"a sampler has its settings already, so {', '.join(options)} would change nothing")
    problems = [
        prompt
        if isinstance(prompt, Problem) and answer is None
        else Problem(
            text := as_problem(prompt).prompt,
            None if answer is None else str(answer),
            {"question": text, "answer": answer},
            options=as_problem(prompt).options,
        )
        for prompt, answer in zip(prompts, [None] * len(prompts) if references is None else references, strict=True)
    ]
    verifier, code = make_verifier(reward, threshold), Code()
    for problem in problems:
        if not can_judge(verifier, problem):
            raise InputError("this reward needs each prompt's answer: add references=[...]")
        verifier.check(problem)
    policy = build_search(search, {"name": code.add_reference(search)}, code) if isinstance(search, str) else search
    rule = build_credit(
        {"name": code.add_reference(credit) if isinstance(credit, str) else code.add(credit, "credit")}, code
    )
    options.setdefault("temperature", 1.0)
    sampler = model if hasattr(model, "extend") else LocalSampler(model, **options)
    collector = Collector(sampler, verifier)
    groups = [collector.group(tree, rule) for tree in collector.search(policy, problems, seed)]
    return [
        Rollout(
            group.tree.index,
            leaf.prompt.tokens.tolist(),
            leaf.tokens.tolist(),
            leaf.log_probabilities.tolist(),
            advantages.tolist(),
            group.verdicts[leaf].reward,
            group.verdicts[leaf].correct,
            leaf.truncated,
            decode_response(sampler, leaf),
        )
        for group in groups
        for leaf, advantages in group.advantages.items()
    ]

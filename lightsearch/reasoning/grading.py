"""From a finished tree to its record: every leaf's verdict, and the answer that the search stands by."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from lightsearch.games import Problem, Verdict, Verifier
from lightsearch.games.reasoning.forms import get_math_vote_keys
from lightsearch.games.reasoning.verifiers import GRADER_VERSION
from lightsearch.mcts import Point, Scorer, Tree
from lightsearch.mcts.sequences.tree import checked_scores
from lightsearch.world_models.language.text import decode_response

CHANGED_ROW_ADVICE = (
    "restore the file, pass the columns.* settings that give the earlier reading, or choose another out="
)
_CUT_OFF = Verdict(None, 0.0, False)


def fingerprint(problem: Problem) -> str:
    """Tells a resumed run whether a row is still what it was."""
    content = json.dumps([problem.prompt, problem.reference, list(problem.row.items())], default=str)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def choose_leaf(
    answers: list[str | None],
    scores: list[float],
    rule: str,
    get_vote_keys: Callable[[list[str]], list[Hashable | None]] = get_math_vote_keys,
) -> int:
    """The index of the response to stand by.

    rule: "vote" for the commonest answer, "weighted" for the one with the greatest sum of scores, and otherwise the
        best score. Scores break ties, and a response with an answer beats any without.
    get_vote_keys: the method of the verifier that found the answers.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    given = {index: answer for index, answer in enumerate(answers) if answer is not None}
    for index, key in zip(given, get_vote_keys(list(given.values())), strict=True):
        if key is not None:
            groups[key].append(index)
    candidates = [index for group in groups.values() for index in group] or list(range(len(answers)))
    if groups and rule in ("vote", "weighted"):
        totals = [(len(group) * (rule == "vote"), sum(scores[i] for i in group), group) for group in groups.values()]
        candidates = max(totals, key=lambda total: total[:2])[2]
    return max(candidates, key=scores.__getitem__)


def can_judge(verifier: Verifier, problem: Problem) -> bool:
    return problem.reference is not None or not verifier.needs_reference


def judge_leaves(tree: Tree, sampler: Any, verifier: Verifier) -> dict[Point, Verdict]:
    """A truncated response is wrong. Without a reference, a verdict holds just the answer."""
    problem, verdicts = tree.root.prompt.observation, dict.fromkeys(tree.leaves, _CUT_OFF)
    judged = can_judge(verifier, problem)
    for leaf in (leaf for leaf in tree.leaves if leaf.finished):
        response = decode_response(sampler, leaf)
        if judged:
            verdicts[leaf] = verifier.judge(response, problem)
        else:
            verdicts[leaf] = Verdict(verifier.extract_answer(response, problem), 0, False)
    return verdicts


def get_grader_id(verifier: Verifier) -> str:
    """Return what identifies the rules behind a verdict. `sources.json` identifies a user's function."""
    return f"{GRADER_VERSION}-{type(verifier).__name__}"


class Grader:
    """chooser: the scorer behind `rule`. Neither sees a reference."""

    def __init__(self, sampler: Any, verifier: Verifier, chooser: Scorer, rule: str) -> None:
        self._sampler = sampler
        self._verifier = verifier
        self._chooser = chooser
        self._rule = rule
        self.id = get_grader_id(verifier)

    def _branches(self, tree: Tree, verdicts: dict[Point, Verdict], judged: bool) -> list[dict[str, Any]]:
        numbers = {end.sequence: number for number, end in enumerate(tree.ends)}
        branches = []
        for end in tree.ends:
            branch, fork = end.sequence, end.sequence.parent or tree.root
            entry = {
                "parent": numbers.get(fork.sequence),
                "offset": fork.offset,
                "text": self._sampler.decode(branch.tokens),
                "tokens": branch.tokens.tolist(),
                "log_probabilities": branch.log_probabilities.round(5).tolist(),
                "score": tree.scores.get(end),
                "finished": end.finished,
                "truncated": end.truncated,
            }
            if verdict := verdicts.get(end):
                entry |= verdict._asdict() if judged else {"answer": verdict.answer}
            branches.append(entry)
        return branches

    def record(self, tree: Tree, verdicts: dict[Point, Verdict] | None = None) -> dict[str, Any]:
        problem = tree.root.prompt.observation
        judged = can_judge(self._verifier, problem)
        verdicts = verdicts or judge_leaves(tree, self._sampler, self._verifier)
        chosen = None
        if leaves := [leaf for leaf in tree.leaves if leaf.finished] or tree.leaves:
            reused = self._chooser is tree.scorer
            scores = tree.score(leaves) if reused else checked_scores(self._chooser, leaves)
            answers = [verdicts[leaf].answer for leaf in leaves]
            chosen = leaves[choose_leaf(answers, scores.tolist(), self._rule, self._verifier.get_vote_keys)]
        verdict = verdicts[chosen] if chosen else _CUT_OFF
        return {
            "number": problem.number,
            "fingerprint": fingerprint(problem),
            "grader": self.id,
            "prompt": problem.prompt,
            "reference": problem.reference,
            "answer": verdict.answer,
            "response": decode_response(self._sampler, chosen) if chosen else None,
            "correct": verdict.correct if judged and not tree.used_reference else None,
            "passed": any(each.correct for each in verdicts.values()) if judged else None,
            "used_reference": tree.used_reference,
            "tokens": tree.tokens,
            "leaves": len(verdicts),
            "correct_leaves": [each.correct for each in verdicts.values()],
            "unanswered_leaves": sum(leaf.finished and each.answer is None for leaf, each in verdicts.items()),
            "truncated_leaves": sum(leaf.truncated for leaf in verdicts),
            "verifier_failures": sum(each.failure is not None for each in verdicts.values()),
            "prompt_tokens": tree.root.prompt.tokens.tolist(),
            "branches": self._branches(tree, verdicts, judged),
        }

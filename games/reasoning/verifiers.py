"""Verifiers: what a response answers, and whether that is right."""

import inspect
import math
import re
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lightsearch.errors import InputError, LightsearchError, describe, require_between, unknown
from lightsearch.games.reasoning import answers, choices, countdown, forms
from lightsearch.games.reasoning.equivalence import AnswerComparison
from lightsearch.games.reasoning.mathematics import MathWorker, NoVerdict
from lightsearch.games.reasoning.problem import Problem, as_problem
from lightsearch.games.reasoning.references import extract_reference_value, final_reference, remove_requested_parts

GRADER_VERSION = 3  # increment it whenever a verdict or a vote changes: resumed runs are then graded again
_REMEMBERED = 4096  # verdicts, so that a response which guided a search is not judged again
_OPTION_LABEL = re.compile(r"^(?:\\(?:text|textbf|mathrm)\{ ?\([A-J]\) ?\}|\([A-J]\) )(?:\\[ ,]|[ ~])*(?=[-\d\\])")


class Verdict(NamedTuple):
    """The grade of one response.

    failure: why the verifier could not decide, in which case the reward is 0 and the response not correct.
    excluded: whether that failure is a reward of None, which leaves the response out of its group in training.
    """

    answer: str | None
    reward: float
    correct: bool
    failure: str | None = None
    excluded: bool = False


class _NoReward(NoVerdict):
    """A reward function returned None."""


class Verifier:
    """`failures` counts the responses that it could not judge."""

    threshold, needs_reference = 1.0, True

    def __init__(self) -> None:
        self.failures = 0
        self._remembered = lru_cache(_REMEMBERED)(self._judge)

    def __getstate__(self) -> dict[str, Any]:
        """For a worker, which remembers its own verdicts."""
        return {name: value for name, value in vars(self).items() if name not in ("_remembered", "_comparison")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Verifier.__init__(self)
        vars(self).update(state)

    def check(self, problem: Problem) -> None:
        """Refuse a problem that it cannot judge."""
        if self.needs_reference and (problem.reference is None or not final_reference(problem.reference)):
            raise InputError("it has no reference answer")

    def answer(self, response: str) -> str | None:
        """The final answer, found without the reference."""
        raise NotImplementedError

    def extract_answer(self, response: str, problem: Problem) -> str | None:
        """Return the final answer to `problem`, without reading its reference."""
        return self.answer(response)

    def get_vote_keys(self, answers: list[str]) -> list[Hashable | None]:
        """Return a key for each answer. Answers with equal keys share a vote, and None has no vote."""
        return list(answers)

    def _reward(self, response: str, answer: str | None, problem: Problem) -> float:
        raise NotImplementedError

    def _judge(self, response: str, problem: Problem) -> Verdict:
        self.check(problem)
        answer = self.extract_answer(response, problem)
        try:
            reward = float(self._reward(response, answer, problem))
        except NoVerdict as failure:
            self.failures += 1
            return Verdict(answer, 0.0, False, str(failure), isinstance(failure, _NoReward))
        return Verdict(answer, reward, reward >= self.threshold)

    def judge(self, response: str, problem: Problem) -> Verdict:
        return self._remembered(response, as_problem(problem))


def _same_text(response: str, reference: str, normalise: Callable[[str], str] = forms.plain_text) -> bool:
    candidates = answers.text_answer(response) or "", answers.get_visible_text(response), response
    return normalise(reference) in map(normalise, candidates)


class _ReferenceVerifier(Verifier):
    """Compares the final answer with the reference. For a multiple-choice problem, both are an option's letter."""

    def extract_answer(self, response: str, problem: Problem) -> str | None:
        return choices.find_choice(response, problem.options) if problem.options else self.answer(response)

    def _matches_reference(self, response: str, answer: str | None, problem: Problem) -> bool:
        raise NotImplementedError

    def _reward(self, response: str, answer: str | None, problem: Problem) -> float:
        reference = final_reference(problem.reference)
        if problem.options:
            return answer is not None and answer == choices.parse_choice(reference, problem.options)
        if letter := re.fullmatch(r"\(?([A-J])\)?", forms.bare(reference)):  # the options are in the question's text
            return choices.find_choice(response) == letter[1]
        return self._matches_reference(response, answer, problem)


class ExactVerifier(_ReferenceVerifier):
    """The final answer, or the whole response, equals the reference but for case, spacing and punctuation."""

    def answer(self, response: str) -> str | None:
        return answers.text_answer(response)

    def get_vote_keys(self, answers: list[str]) -> list[Hashable | None]:
        return [forms.plain_text(answer) for answer in answers]

    def _matches_reference(self, response: str, answer: str | None, problem: Problem) -> bool:
        return _same_text(response, final_reference(problem.reference))


class MathVerifier(_ReferenceVerifier):
    """Equal as mathematics. seconds: the deadline of each comparison."""

    def __init__(self, seconds: float = 5.0) -> None:
        super().__init__()
        require_between("verifier_seconds", seconds, 0.001, 1e6)
        self._seconds = seconds
        self._start_afresh()

    def _start_afresh(self) -> None:
        compare = partial(MathWorker().compare, seconds=self._seconds)
        self._comparison = AnswerComparison(lru_cache(_REMEMBERED)(compare))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start_afresh()

    def answer(self, response: str) -> str | None:
        marked = answers.marked_answer(response) or answers.closing_sentence(response)
        if re.match(r"\(?[A-J]\)", forms.bare(marked[:100])) and (letter := choices.find_choice(response)):
            return letter
        if value := answers.math_answer(response):
            return value
        words = (answers.text_answer(response) or "").removesuffix(".")
        is_answer = len(words) < 50 and (forms.is_words(words) or re.fullmatch(r"\(?[A-J]\)?|-?infinity", words))
        return words if is_answer else None

    def get_vote_keys(self, answers: list[str]) -> list[Hashable | None]:
        return forms.get_math_vote_keys(answers)

    def _matches_reference(self, response: str, answer: str | None, problem: Problem) -> bool:
        reference = extract_reference_value(str(problem.reference))
        if forms.is_words(reference):
            return _same_text(response, reference, forms.normalise_words)
        if re.match(r"[A-Z][a-z]{2,} ", forms.bare(reference)) and _same_text(response, reference):  # "Apollo 11"
            return True
        if answer is None or answers.has_different_noun(response, answer, reference):
            return False
        if re.fullmatch("[A-J]", answer):  # an option's letter, perhaps with its value, as in (C) 12
            if _OPTION_LABEL.match(reference):
                return answer == choices.parse_choice(reference)
            answer = answers.math_answer(response) or answer
        reference, answer = (_OPTION_LABEL.sub("", text) for text in (reference, answer))
        reference, answer = (remove_requested_parts(text, problem) for text in (reference, answer))
        return self._comparison.are_equal(reference, answer)


class CountdownVerifier(Verifier):
    """target: for every problem, in place of the rows' own."""

    needs_reference = False

    def __init__(self, target: int | None = None) -> None:
        super().__init__()
        self.target = target

    def check(self, problem: Problem) -> None:
        countdown.puzzle_of(problem, self.target)

    def answer(self, response: str) -> str | None:
        return countdown.expression_in(response)

    def get_vote_keys(self, answers: list[str]) -> list[Hashable | None]:
        return [forms.remove_spaces(answer) for answer in answers]

    def _reward(self, response: str, answer: str | None, problem: Problem) -> float:
        return answer is not None and countdown.solves(answer, *countdown.puzzle_of(problem, self.target))


class RewardFunction(Verifier):
    """The user's `reward(response, row) -> float`. A response is correct from `threshold` up."""

    needs_reference = False

    def __init__(self, reward: Callable[[str, dict[str, Any]], float], threshold: float = 1.0) -> None:
        super().__init__()
        require_between("threshold", threshold, -1e30)
        self._function, self.threshold = reward, threshold

    def answer(self, response: str) -> str | None:
        """The function grades the whole response, so that is the answer, unless the function has its own `answer`."""
        extract = getattr(self._function, "answer", None)
        if not callable(extract):
            return response.strip() or None
        try:
            answer = extract(response)
        except Exception as error:  # whatever the user's code raises
            raise InputError(describe(error, "the reward function's answer(response)")) from error
        return None if answer is None else str(answer)

    def _reward(self, response: str, answer: str | None, problem: Problem) -> float:
        try:
            reward = self._function(response, dict(problem.row))
        except LightsearchError, MemoryError:
            raise
        except Exception as error:  # whatever the user's code raises
            raise NoVerdict(describe(error, "the reward function")) from error
        if reward is None:
            raise _NoReward("the reward function returned None")
        if not isinstance(reward, Real | np.bool_) or not math.isfinite(reward):
            raise NoVerdict(f"the reward function gave {str(reward)[:50]}, not a finite number")
        return float(reward)


def make_verifier(kind: Any, threshold: float = 1.0, verifier_seconds: float = 5.0) -> Verifier:
    """kind: "math", "exact", "countdown", "game24", or a function `reward(response, row)`."""
    if isinstance(kind, Verifier):
        return kind
    if inspect.isclass(kind):
        return make_verifier(kind(), threshold)
    if callable(kind):
        return RewardFunction(kind, threshold)
    makers: dict[str, Callable[[], Verifier]] = {
        "math": lambda: MathVerifier(verifier_seconds),
        "exact": ExactVerifier,
        "countdown": CountdownVerifier,
        "game24": lambda: CountdownVerifier(24),
    }
    if kind not in makers:
        raise unknown("verifier", kind, makers)
    return makers[kind]()


@cache
def _shared_verifier() -> MathVerifier:
    return MathVerifier()


def verify_math(response: str, reference: Any) -> bool:
    """Whether the response's final answer equals the reference. Safe in any thread; false after 5 s undecided."""
    return _shared_verifier().judge(response, Problem("?", str(reference))).correct

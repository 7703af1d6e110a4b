"""Find the answer in a reference, which may be a sentence or a worked solution."""

import re
from functools import lru_cache
from typing import Any

from lightsearch.games.reasoning import answers
from lightsearch.games.reasoning.equivalence import MAX_ANSWER_LENGTH
from lightsearch.games.reasoning.notation import normalise_latex
from lightsearch.games.reasoning.problem import Problem
from lightsearch.games.reasoning.prose import WORD, find_stated_value
from lightsearch.games.reasoning.units import SCALES, split_unit

_WORD_BEFORE_NUMBER = re.compile(r"(?<![\\{a-zA-Z])(?!(?:and|or) )[a-zA-Z]{2,} [^{}]*\d")
_STATEMENT = re.compile(r" (?:is|are|was|were|be|ha(?:s|ve|d)|[a-z]+(?:s|ed)|=) ")
_SCALE_REQUEST = re.compile(rf"\b(?:how many|number of|in) ({'|'.join(SCALES)})s?\b", re.IGNORECASE)


def final_reference(reference: Any) -> str:
    """A worked solution's end: what follows GSM8K's ####, or else its marked answer."""
    text = str(reference)
    if "####" in text:
        return text.rpartition("####")[2].strip()
    return answers.marked_answer(text) or answers.find_last_box(text) or text.strip()


@lru_cache(4096)
def extract_reference_value(reference: str) -> str:
    """Return the value that `reference` states. A name that contains a number, such as `Apollo 11`, stays whole."""
    text = final_reference(reference)
    is_marked = text != reference.strip()
    sentences = answers.split_sentences(text)
    is_latex = "\\boxed" in reference or "\\text" in text or "\\begin" in text
    if is_latex or not sentences or len(sentences[-1]) > MAX_ANSWER_LENGTH:
        return text
    is_quantity = len(sentences) == 1 and any(split_unit(normalise_latex(text))[1])
    is_prose = any(map(_WORD_BEFORE_NUMBER.search, sentences)) or (len(sentences) > 1 and bool(WORD.search(text)))
    if is_quantity or not is_prose or not (is_marked or _STATEMENT.search(text)):
        return text
    return find_stated_value(sentences[-1], is_marked) or text


def _is_requested_expression(expression: str, question: str) -> bool:
    """Return whether `question` names `expression` on its own, as in "Find $m+n$", and not in an equation."""
    pattern = r"\s*".join(map(re.escape, "".join(expression.split())))
    return bool(re.search(rf"(?:\$|\\[(\[]|[a-z]{{2}} )\s*{pattern}\s*(?:[$?]|\\[)\]]|\.(?!\d)|\Z)", question))


def remove_requested_parts(answer: str, problem: Problem) -> str:
    """Remove what only repeats the question: `dozen` after "how many dozens", or `m+n =` after "Find m+n"."""
    question = "\n".join(message["content"] for message in problem.messages if message["role"] == "user")
    left_side, _, right_side = answer.partition("=")
    if (
        right_side
        and re.fullmatch(r"(?=.*[-+/|^{]).{3,100}", left_side)
        and _is_requested_expression(left_side, question)
    ):
        answer = right_side
    for scale in _SCALE_REQUEST.findall(question):
        answer = re.sub(rf"\b{scale}s?\b", "", answer, flags=re.IGNORECASE)
    return answer

"""Find the option that a response to a multiple-choice question selects."""

import re
import string
from collections.abc import Sequence

from lightsearch.games.reasoning import answers
from lightsearch.games.reasoning.forms import bare, plain_text, split_vote_key
from lightsearch.games.reasoning.notation import parse_number

_INTRODUCTION = (
    r"(?i:(?:(?:so|thus|therefore|hence),? )?(?:the )?(?:correct |right |best )?(?:option|choice|letter)(?: is)?:? "
    r"|i (?:choose|select|pick) (?:option )?)?"
)
_LABELLED = re.compile(
    rf"{_INTRODUCTION}(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])(?:\)|\.?$)|([A-Z])(?=[.:,;]? ))(.*)", re.DOTALL
)
_EXPLANATION = re.compile(r"(?:because|since|as|which|is (?:the )?(?:correct|right|best|answer))\b", re.IGNORECASE)
_FURTHER_LABEL = re.compile(
    r"(?:^|[,;/&]|\b(?:and|or|maybe|(?:could|might|may)(?: also)? be)\b)"
    r"\s*(?:option )?\(?([A-Z])(?:\)|[.,;:]|$| (?:and|or|is)\b)"
)
_DESCRIPTION = re.compile(r"(?:- |\()[^\W\d_]{3}")
_NEGATION = re.compile(r"^(?:is|are) (?:not|wrong|incorrect|false)\b|\?$")


def _match_option_text(text: str, options: Sequence[str]) -> list[str]:
    """Return the letters of the options that `text` spells, or else of those that have its value."""
    options_by_letter = dict(zip(string.ascii_uppercase, options, strict=False))
    is_case_sensitive = not re.search(r"[^\W\d_]{2}", re.sub(r"\\[a-zA-Z]+", "", text))  # 2X is not 2x
    for get_key in (str.strip, bare if is_case_sensitive else plain_text, split_vote_key):
        if matches := [letter for letter, option in options_by_letter.items() if get_key(option) == get_key(text)]:
            return matches
    value, unit = split_vote_key(text)
    keys = {letter: split_vote_key(option) for letter, option in options_by_letter.items()}
    return [letter for letter, key in keys.items() if key[0] == value and not (unit and key[1])]


def _is_number(text: str) -> bool:
    return parse_number(split_vote_key(text)[0]) is not None


def parse_choice(text: str, options: Sequence[str] = ()) -> str | None:
    """Return the letter of the one option that `text` selects, as in `B`, `(B)`, `B) Paris` or `Paris`, or None.

    Without `options`, only a letter from A to J selects.
    """
    letters = set(string.ascii_uppercase[: len(options) or 10])
    labelled = _LABELLED.fullmatch(bare(text).strip("\"'*` \u3002"))
    letter = (labelled[1] or labelled[2] or labelled[3]).upper() if labelled else None
    remainder = labelled[4].strip() if labelled else ""
    if letter and letter in letters and not remainder:
        return letter
    if matches := _match_option_text(text, options):
        return matches[0] if len(matches) == 1 else None
    if suffixed := re.fullmatch(r"(.+) \((?:[Oo]ption )?([A-Z])\)", bare(text)):  # Paris (B)
        return suffixed[2] if suffixed[2] in _match_option_text(suffixed[1], options) else None
    if not labelled or not letter or letter not in letters:
        return None
    description = re.sub(r"^(?:[.:, ]|-(?!\d))+", "", remainder)
    if matches := _match_option_text(re.sub(r"^\((.*)\)$", r"\1", description), options):
        return letter if letter in matches else None
    if options and all(map(_is_number, (description, options[string.ascii_uppercase.index(letter)]))):
        return None  # the letter of one value, and another value
    is_explained = bool(_EXPLANATION.match(description))
    if labelled[3] and remainder[0] not in ".:," and not is_explained and not _DESCRIPTION.match(remainder):
        return None  # the article in "A dog", or the variable in "A - 1"
    selected = set(_FURTHER_LABEL.findall(remainder))
    if not is_explained:
        selected.update(label.upper() for label in re.findall(r"(?:^|[ (])\(?([A-Za-z])\)", remainder))
    for alternative in re.split(r"\bor\b|;", description)[1:]:
        selected.update(_match_option_text(alternative, options))
    other_letters = (selected & letters) - {letter}
    return None if other_letters or _NEGATION.search(description) else letter


def _mentions_other_option(sentence: str, letter: str | None, options: Sequence[str]) -> bool:
    """Return whether `sentence` ends with the letter or the text of an option other than `letter`."""
    words = sentence.split()[-5:]
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return any(parse_choice(ending, options) not in (None, letter) for ending in endings)


def find_choice(response: str, options: Sequence[str] = ()) -> str | None:
    """Return the letter of the one option that `response` selects, or None."""
    text = answers.get_visible_text(response).strip()
    marked = answers.marked_answer(response)
    if marked is not None:
        whole_answer = answers.find_text_after_marker(text) or ""  # an option can have several sentences
        exact_matches = _match_option_text(whole_answer, options) if len(marked) > 1 else []
        if "\\boxed" not in text and len(exact_matches) == 1 and len(plain_text(whole_answer)) > len(marked):
            return exact_matches[0]
        label, _, description = whole_answer.strip("*: \n").partition("\n")[0].partition(". ")
        if label == marked.rstrip(".") and _match_option_text(description, options):  # "B. Paris" is not two sentences
            return parse_choice(f"{label}) {description}", options)
        candidates = [marked, answers.math_answer(response)]
    else:
        sentences = answers.split_sentences(re.sub(r"(?m)^(\W*[A-Z])\. ", r"\1) ", text))
        if len(matches := _match_option_text(text, options)) == 1 and not re.fullmatch(r"\W*\w\W*", text):
            return matches[0]
        labels = {parse_choice(sentence, options) for sentence in sentences} - {None}
        candidates = [answers.text_answer(response), answers.math_answer(response), *sentences[-1:]]
        if len(sentences) > 1 and not _mentions_other_option(
            sentences[-1], parse_choice(sentences[0], options), options
        ):
            candidates.append(sentences[0])  # the choice, followed by its explanation
        if len(labels) > 1:  # the response lists the options, so only a closing statement selects one
            closing = re.split(r" (?:is|are) ", sentences[-1])
            candidates = [closing[-1]] if len(closing) > 1 and not re.match(r"\W*[A-Z]\)", sentences[-1]) else []
    for candidate in filter(None, candidates):
        choices = {parse_choice(part, options) for part in candidate.split("; ")}
        if choice := parse_choice(candidate, options) or (choices.pop() if len(choices) == 1 else None):
            return choice
        if _LABELLED.fullmatch(bare(candidate)) and marked is not None:
            return None
    return None

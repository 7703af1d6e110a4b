"""Find a response's final answer."""

import itertools
import re
from typing import NamedTuple

from lightsearch.games.reasoning.notation import find_group_end, normalise_latex
from lightsearch.games.reasoning.prose import WORD, find_stated_value
from lightsearch.games.reasoning.units import SCALES, split_compound_quantity, split_unit

_ENDING = 20_000  # characters; an answer is looked for no further from the end
_MAX_SENTENCE_LENGTH = 2_000
_MAX_BOX_COUNT = 50  # from the end
_THINKING_END = re.compile(
    r"</(?:\w+:)?(?:think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷"
    r"|<\|(?:end_of_thought|END_THINKING)\|>|<\|channel\|>final<\|message\|>"
)
_SPECIAL_TOKEN = re.compile(
    r"<[|\uff5c][^<>\s]{1,40}[|\uff5c]>|</?(?:s|response|solution|output|(?:start|end)_of_turn)>"
)
_ANSWER_TAG = re.compile(r"<answer>|<\|begin_of_box\|>", re.IGNORECASE)
_ANSWER_TAG_END = re.compile(r"</answer>|<\|end_of_box\|>|\Z", re.IGNORECASE)
_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*(?=\{)| ([-\w.]*\w))")
_MARKER = re.compile(
    r"####(?=[ \t]*[-\u2212\u2013$€£]*\d[\d,./]*[ \t]*(?:\n|$))|答案(?:[是为][:\uff1a]?|[:\uff1a])"
    r"|(?<!\bif the )(?<!\bwrong )(?<!\bincorrect )\b(?:final_)?answers?\b[* ]{0,4}(?:(?:is|are)\b[* ]{0,4}:?|\"?:|=)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[MD]r\.)(?<!\bMs\.)(?<!\bMrs\.)(?!(?:(?<=\b(?:sq|ft|oz|lb)\.)|(?<=\blbs\.)) [a-z])\s+|\n"
)
_SIGN_OFF = re.compile(r"\b(?:hope|let me know|feel free|thanks?|good luck|anything else|questions)\b", re.IGNORECASE)
_CORRECTION = re.compile(r"\b(?:wait|no|actually|instead|sorry|correct(?:ion|ed)|i mean)\b", re.IGNORECASE)
_CONSEQUENCE = re.compile(r"\b(?:but|then|so|therefore|thus|hence|gives?|giving)\b|\\(?:implies|Rightarrow|to)\b")
_CONJUNCTION = re.compile(r"\b(?:and|or|also)\b")
_RETRACTION = re.compile(
    r"\W*(?:no[,.!]|(?:or|wait|actually|sorry|correction)\b|no wait\b).*(?:\d|(?-i: \(?[A-J]\W*$))", re.IGNORECASE
)
_ERROR_ADMISSION = re.compile(r"\b(?:wait|actually|sorry|correction|mistake|wrong|incorrect)\b", re.IGNORECASE)
_REVISION = re.compile(r"\b(?:it|that|answer) should be (?=\W{0,3}\d)", re.IGNORECASE)
_ANSWER_START = re.compile(r"\W{0,5}(?:\d|[A-J]\b(?! [a-z]))")
_LIST_GAP = re.compile(r"(?:\\[a-z]+|\b(?:and|or)\b|\b[a-zA-Z](?:_\w)?\s*=|[^\w.!?])*+")
_CLOSING_DELIMITER = r"(?:[\s$*~]|\\[)\], ]|\\text\{)*+"
_BOX_SUFFIX = re.compile(
    rf"{_CLOSING_DELIMITER}(?:((?:{'|'.join(SCALES)})s?)\b|or\b(?:[\s$}}]|\\\()*+(-?\d[\d./]*(?<!\.)(?:\\?%)?)(?=[\s$.]*$))"
)
# The rest of a formula of which the box is a factor, a base or a numerator. With an equals sign it fills a blank.
_BOX_FACTOR = re.compile(
    r" ?(?:\\(?:pi|sqrt)(?![a-z])|\\(?:times|cdot) ?[\d\\]|\^(?!\{?\\circ|\{?\\text)|/ ?\d)"
    r"(?:(?!\\[)\]]|[.,] )[^$=\n])*+(?!=)"
)
# What makes the box an argument, an operand or a denial.
_BOX_OPERATOR = re.compile(r"(?:\\sqrt\{|\^\{|\\[dt]?frac\{(?:[^{}]*\}\{)?|\d ?[+/]|\bis not[ $]*) ?$|\$\d+$")
_OPENING_VERDICT = re.compile(r"\W*(yes|no|true|false)[,.!](?!\W*(?:or )?(?:yes|no|true|false)\W*$)", re.IGNORECASE)
# The words that can name what a number counts: none is an adverb, a participle, a preposition or an auxiliary verb.
_NOUN_PHRASE = (
    r"(?: (?!(?:left|more|less|fewer|now|then|total|altogether|overall|all|each|every|per|in|on|at|to|for|from|with"
    r"|after|before|and|but|that|which|is|are|was|were|has|have|will|can|remains?|again|too|today|here|there|because"
    r"|since|when|as|so|them|these|those|\w{3,}(?:ed|ing|ly))\b)[^\W\d_]+\b){1,4}"
)
_BOX_LABEL = re.compile(r"(?<![\w+\-*/^\\])([a-zA-Z](?:_\w)?)\s*=[\s$]*$")


class _Span(NamedTuple):
    """A box or an answer tag. content: None if the box is never closed."""

    start: int
    end: int
    content: str | None


def _find_boxes(text: str) -> list[_Span]:
    boxes: list[_Span] = []
    for box in list(_BOX.finditer(text))[-_MAX_BOX_COUNT:]:
        if boxes and box.start() < boxes[-1].end:
            continue
        if box[1]:
            boxes.append(_Span(box.start(), box.end(), box[1]))
        elif end := find_group_end(text, box.end()):
            content = re.sub(r"^(?:\\boxed\{)(.*)\}$", r"\1", text[box.end() + 1 : end - 1].strip())
            boxes.append(_Span(box.start(), end, content.strip()))
        else:
            boxes.append(_Span(box.start(), box.end(), None))
    return boxes


def _select_closing_spans(text: str, spans: list[_Span]) -> list[_Span]:
    """Return the last span, and those before it that are parts of the same answer: in one sentence, or one list."""
    selected = spans[-1:]
    for following, span in itertools.pairwise(reversed(spans)):
        gap = text[span.end : following.start]
        is_same_sentence = not _SENTENCE_END.search(gap)
        is_replaced = _CORRECTION.search(gap) or (_CONSEQUENCE.search(gap) and not _CONJUNCTION.search(gap))
        if not span.content or is_replaced or not (is_same_sentence or _LIST_GAP.fullmatch(gap)):
            break
        selected.append(span)
    return selected[::-1]


def _join_parts(parts: list[str]) -> str:
    return parts[0] if len(set(parts)) == 1 and not parts[0][-1:].isdigit() else "; ".join(parts)


def _is_retracted(following_text: str) -> bool:
    """Return whether the text after an answer admits an error, and then gives another answer."""
    admission = _ERROR_ADMISSION.search(following_text)
    if not admission:
        return False
    correction = following_text[admission.end() :]
    return bool(_REVISION.search(correction) or _ANSWER_START.match(find_text_after_marker(correction) or ""))


def _find_unit_after_box(text: str) -> str:
    """Return the rest of the last box's sentence if it is only a unit of measurement, am or pm, or further terms."""
    following_text = text[_find_boxes(text)[-1].end :][:80]
    suffix = _SENTENCE_END.split(re.sub(r"^(?:[ $*]|\\[)\], ])*", "", following_text))[0].strip(" .*$")
    quantity = normalise_latex(f"1 {suffix}")
    value, unit = split_unit(quantity)
    is_measure = value == "1" and unit.measures and not unit.nouns and re.fullmatch(r"(?:square |cubic )?\S+", suffix)
    return suffix if is_measure or re.fullmatch(r"(?i)[ap]\.?m", suffix) or split_compound_quantity(quantity) else ""


def find_boxed_answer(text: str) -> str | None:
    """Return the content of the closing boxes, separated by semicolons, or None if the last box is missing or open."""
    boxes = _select_closing_spans(text, _find_boxes(text)) if "box" in text else []
    if not boxes or not boxes[-1].content:
        return boxes[-1].content if boxes else None
    if _is_retracted(text[boxes[-1].end :]):
        return None
    parts = []
    for box in boxes:
        assert box.content
        label = _BOX_LABEL.search(text[max(box.start - 20, 0) : box.start]) if len(boxes) > 1 else None
        suffix = _BOX_SUFFIX.match(text, box.end)
        scale, alternative = suffix.groups() if suffix else (None, None)
        is_negated = re.fullmatch(r"[\s$=(]?-", text[max(box.start - 2, 0) : box.start])
        content = f"-({box.content})" if is_negated else box.content
        if len(boxes) == 1 and (factor := _BOX_FACTOR.match(text, box.end)):
            content = f"{content}{factor[0]}" if re.fullmatch(r"[\d.]+", content) else f"({content}){factor[0]}"
        operator = _BOX_OPERATOR.search(text[max(box.start - 20, 0) : box.start])
        if operator and len(boxes) == 1 and not re.match(r"[^$\n]*=", text[box.end :]):
            return ""
        parts.append(" ".join(filter(None, [label and f"{label[1]} =", content, scale])))
        if alternative:
            parts.append(alternative)
    return _join_parts(parts)


def find_last_box(text: str) -> str | None:
    """Return the content of the last box, whatever surrounds it."""
    return next((box.content for box in reversed(_find_boxes(text))), None)


def get_visible_text(response: str) -> str:
    """Return the end of `response`, after its thinking. Answer tags are kept, and other special tokens end a line."""
    text = _THINKING_END.split(response[-_ENDING:])[-1]
    text = re.sub(r"<<[^<>\n]*=[^<>\n]*>>", "", text)  # GSM8K's calculator annotations
    return _SPECIAL_TOKEN.sub(lambda token: token[0] if token[0].endswith("_of_box|>") else "\n", text)


def _find_tagged_answers(text: str) -> list[str]:
    """Return the content of the closing answer tags, unless a box follows them."""
    tags = list(_ANSWER_TAG.finditer(text))
    spans = []
    for tag, limit in zip(tags, [*(tag.start() for tag in tags[1:]), len(text)], strict=False):
        closing = _ANSWER_TAG_END.search(text, tag.end(), limit)
        assert closing is not None
        spans.append(_Span(tag.start(), closing.end(), text[tag.end() : closing.start()].strip()))
    if not spans or _BOX.search(text, spans[-1].end):
        return []
    return [span.content or "" for span in _select_closing_spans(text, spans)]


def split_sentences(text: str) -> list[str]:
    """Split `text` into sentences and lines, without the courtesies at the end."""
    sentences = [piece.strip() for piece in _SENTENCE_END.split(text) if re.search(r"[\w∞∅]", piece)]
    while len(sentences) > 1 and _SIGN_OFF.search(sentences[-1]) and not re.search(r"\d", sentences[-1]):
        sentences.pop()
    return sentences


def find_text_after_marker(text: str) -> str | None:
    """Return all that follows the last ####, "answer is" or "Answer:"."""
    markers = list(_MARKER.finditer(text))
    return text[markers[-1].end() :] if markers else None


def _join_list_lines(sentences: list[str]) -> str:
    """Return the first sentence, with those after it if all of them are bare values: an answer in several lines."""
    values = [re.sub(r"^[-*•] ", "", sentence) for sentence in sentences]
    is_list = len(values) > 1 and not any(WORD.search(value) or re.search(r"\d.*=|\\\\|&", value) for value in values)
    return "; ".join(value.rstrip(".,") for value in values) if is_list else sentences[0]


def _find_marked_sentence(text: str) -> str | None:
    markers = list(_MARKER.finditer(text))
    if not markers:
        return None
    marker = markers[-1]
    sentences = split_sentences(text[marker.end() :]) or [""]
    is_final = re.search(r"(?i)final\W*$", text[: marker.start()][-12:]) or "is" in marker[0].lower()
    if not is_final and WORD.search(sentences[0]) and re.search(r"\d", "".join(sentences[1:])):
        return None  # "Answer:" as the heading of the working
    if any(map(_RETRACTION.match, sentences[1:2])) or _is_retracted(" ".join(sentences[1:])):
        return ""
    if marker[0].endswith('":'):  # a member of a JSON object
        return re.split(r',\s*(?:"\w+":|$)|\s*\}$', sentences[0])[0].strip('"')
    return _join_list_lines(sentences).strip("*: ")


def marked_answer(response: str) -> str | None:
    """The answer tags, or else the closing boxes, or else the sentence after the last answer marker."""
    text = get_visible_text(response)
    if tagged := _find_tagged_answers(text):
        return _join_parts([marked_answer(content) or content for content in tagged])
    box = find_boxed_answer(text)
    return _find_marked_sentence(text) if box is None else box


def closing_sentence(response: str) -> str:
    return next(reversed(split_sentences(get_visible_text(response))), "")


def _find_value(text: str, is_marked: bool) -> str | None:
    if (box := find_boxed_answer(text)) is not None:
        is_bare_number = re.fullmatch(r"-?[\d.,:]+", box)
        return f"{box} {_find_unit_after_box(text)}".strip() if is_bare_number else box or None
    sentence = _find_marked_sentence(text)
    if sentence is None:
        sentences = split_sentences(text) or [""]
        is_list = is_marked and "; " in _join_list_lines(sentences)
        sentence = _join_list_lines(sentences) if is_list else sentences[-1]
    else:
        is_marked = True
    return find_stated_value(sentence, is_marked) if len(sentence) <= _MAX_SENTENCE_LENGTH else None


def math_answer(response: str) -> str | None:
    """The closing boxes, or else the value stated in answer tags, after a marker or in the closing sentence."""
    text = get_visible_text(response)
    if not (tagged := _find_tagged_answers(text)):
        return _find_value(text, is_marked=False)
    values = [value for content in tagged if (value := _find_value(content, is_marked=True))]
    return _join_parts(values) if len(values) == len(tagged) else None


def has_different_noun(response: str, answer: str, reference: str) -> bool:
    """Return whether the sentence that states the bare value `answer` counts something other than `reference` does."""
    expected_nouns = split_unit(normalise_latex(reference))[1].nouns if len(reference) < 200 else None
    if not expected_nouns:
        return False
    marked_sentence = _find_marked_sentence(get_visible_text(response))
    pattern = rf"(?<![\w.]){re.escape(answer)}(?!\.?\d)(?:[}}$*]|\\\))*({_NOUN_PHRASE})?"
    phrases = re.findall(pattern, marked_sentence or closing_sentence(response))
    noun_sets = [split_unit(f"1{phrase}")[1].nouns for phrase in phrases]
    return bool(noun_sets) and all(nouns and nouns.isdisjoint(expected_nouns) for nouns in noun_sets)


def text_answer(response: str) -> str | None:
    """The marked answer, an opening yes or no, what the closing sentence says something is, or else that sentence."""
    if (marked := marked_answer(response)) is not None:
        return marked or None
    if verdict := _OPENING_VERDICT.match(get_visible_text(response)):
        return verdict[1]
    sentence = closing_sentence(response)
    return (
        sentence
        if re.search(r"\?|\b(?:wrong|incorrect) answer", sentence)
        else re.split(r" (?:is|are|was|were) ", sentence)[-1]
    ) or None

"""Stop sequences: where one ends a run of tokens, and which text remains."""

import bisect
import re
from collections.abc import Callable, Sequence

from lightsearch.mcts.sequences.sampler import Stop

_CLOSING_TAG = re.compile(r"\s*(</[^<>]+>|\[/[^\[\]]+\])\s*")


def _get_window_size(stop: Stop) -> int:
    """Return the most tokens that a sequence can span, plus one whose leading space a tokenizer may remove."""
    return max(len(sequence.encode()) for sequence in stop) + 1


def ends_with_stop(decode: Callable[[Sequence[int]], str], tokens: Sequence[int], start: int, stop: Stop) -> bool:
    """Return whether the last token completes one of the `stop` sequences within `tokens[start:]`.

    Call it after every token: it decodes only as many final tokens as the longest sequence can span.
    """
    if not stop:
        return False
    ending = decode(tokens[max(start, len(tokens) - _get_window_size(stop)) :])
    return any(sequence in ending for sequence in stop)


def count_tokens_to_stop(
    decode: Callable[[Sequence[int]], str], earlier_tokens: list[int], tokens: list[int], stop: Stop
) -> int | None:
    """Return how many of `tokens` it takes to complete a `stop` sequence, which may begin in `earlier_tokens`."""
    if not stop:
        return None
    context = earlier_tokens[-_get_window_size(stop) :]

    def contains_stop(token_count: int) -> bool:
        text = decode(context + tokens[:token_count])
        return any(sequence in text for sequence in stop)

    return bisect.bisect_left(range(len(tokens)), True, lo=1, key=contains_stop) if contains_stop(len(tokens)) else None


def cut_at_stop(text: str, stop: Stop) -> str:
    """Return `text` up to its first stop sequence. A closing tag such as </answer> is kept: it completes the answer."""
    matches = [(text.index(sequence), sequence) for sequence in stop if sequence in text]
    if not matches:
        return text
    index, sequence = min(matches)
    if _CLOSING_TAG.fullmatch(sequence):
        index += len(sequence)
    return text[:index]

"""Labels that stay distinct when they are shortened for a figure."""

import textwrap
from collections.abc import Sequence

from lightsearch.runs.progress import printable

_MAX_LINE_COUNT = 3


def number_duplicates(labels: Sequence[str]) -> list[str]:
    """Return `labels` with " (2)", " (3)" and so on appended to repeated ones."""
    distinct_labels: list[str] = []
    for label in labels:
        candidate = label
        number = 1
        while candidate in distinct_labels:
            number += 1
            candidate = f"{label} ({number})"
        distinct_labels.append(candidate)
    return distinct_labels


def _find_first_difference(first: str, second: str) -> int:
    length = min(len(first), len(second))
    return next((index for index in range(length) if first[index] != second[index]), length)


def _elide_shared_text(label: str, labels: Sequence[str], width: int) -> str:
    """Shorten `label` to its start and the text around each index where it first differs from one of `labels`."""
    indices = {_find_first_difference(label, other) for other in labels if other != label}
    anchors = sorted(indices | {0, len(label)})
    # Use the widest context that fits in _MAX_LINE_COUNT lines of `width` characters.
    for context_length in range(_MAX_LINE_COUNT * width, 0, -1):
        pieces = []
        end = 0
        for anchor in anchors:
            start = max(anchor - context_length, end)
            if start > end:
                pieces.append("…")
            end = anchor + context_length
            pieces.append(label[start:end])
        shortened = "".join(pieces)
        if len(textwrap.wrap(shortened, width)) <= _MAX_LINE_COUNT:
            break
    return shortened


def wrap_labels(labels: Sequence[str], width: int) -> list[str]:
    """Return distinct `labels`, wrapped at `width` characters and shortened to three lines where possible."""
    texts = [" ".join(printable(label).encode(errors="replace").decode().split()) for label in labels]
    shortened = number_duplicates([_elide_shared_text(text, texts, width) for text in texts])
    return [textwrap.fill(text, width) for text in shortened]

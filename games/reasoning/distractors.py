"""Multiple-choice rows that store the correct answer apart from the incorrect ones, as GPQA and SciQ do."""

import hashlib
import re

from lightsearch.games.reasoning.cells import Row, convert_arrays, format_scalar, get_cell, is_blank, parse_collection
from lightsearch.games.reasoning.problem import normalise_column_name

_DISTRACTOR_NAME = re.compile(r"(?:(?:incorrect|wrong)(?:answer|option|choice)|distract[oe]r)(?:s|\d|[a-j])")


def are_distractor_columns(names: tuple[str, ...]) -> bool:
    return bool(names) and all(_DISTRACTOR_NAME.fullmatch(normalise_column_name(name)) for name in names)


def mix_with_distractors(answer: str, row: Row, names: tuple[str, ...], question: str) -> list[str] | None:
    """Return `answer` and the distractors in the columns `names`, or None if the row has no distractor.

    The order is that of a hash of `question` and each text, so it is reproducible and does not reveal the answer.
    """
    texts = {answer.strip()}
    for name in names:
        value = convert_arrays(get_cell(row, name))
        if len(names) == 1 and isinstance(value, str):
            value = parse_collection(value) or re.split(r"[|;\n]", value)
        entries = value if isinstance(value, list) else [value]
        texts.update(format_scalar(entry).strip() for entry in entries if not is_blank(entry))
    if len(texts) == 1:
        return None
    return sorted(texts, key=lambda text: hashlib.sha256(ascii((question, text)).encode()).digest())

"""Detect images, audio and video in a row, which a prompt cannot include."""

import re
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games.reasoning.cells import Row, convert_arrays, get_cell, is_blank, parse_collection
from lightsearch.games.reasoning.problem import normalise_column_name

_MEDIA_NAME = re.compile(
    r"(?:decoded|input|question|problem)?(?:image|img|picture|photo|figure|diagram|screenshot|audio|video)s?"
    r"(?:\d+|(?:url|uri|path|file|filename|name|bytes|data|base64|b64)s?)?|(?:inline|file)data"
)
_MEDIA_TEXT = re.compile(
    r"data:(?:image|audio|video)/|.{1,500}\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|wav|mp[34]|flac|ogg|m4a|webm)\Z", re.I
)
_NO_MEDIA = re.compile(r"none|null|nan|n/a|no|false|0|-|\[\]|\{\}", re.IGNORECASE)


def _is_media_name(name: object) -> bool:
    return bool(_MEDIA_NAME.fullmatch(normalise_column_name(name)))


def is_media_part(part: Any) -> bool:
    """Return whether `part` is a message's content part that holds media and no text."""
    if not isinstance(part, dict) or part.get("text"):
        return False
    return _is_media_name(str(part.get("type"))) or any(
        _contains_media(key, value) for key, value in part.items() if _is_media_name(key)
    )


def _contains_media(name: object, value: Any) -> bool:
    """name: the column or field that holds `value`."""
    if isinstance(value, str) and re.match(r"\s*\[\s*\{", value):
        value = parse_collection(value) or value
    if isinstance(value, list):
        return any(_contains_media(name, entry) for entry in value[:100])
    if isinstance(value, dict):
        is_part = name in ("content", "parts") and is_media_part(value)
        is_file = value.keys() == {"bytes", "path"}  # as `datasets` stores media
        if is_part or is_file or (_is_media_name(name) and not all(map(is_blank, value.values()))):
            return True
        return any(_contains_media(key, entry) for key, entry in value.items())
    if is_blank(value) or isinstance(value, int | float):
        return False
    if _is_media_name(name):
        return not (isinstance(value, str) and _NO_MEDIA.fullmatch(value))
    return type(value).__module__.startswith("PIL.")


def remove_media_parts(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    return {
        key: [part for part in value if not is_media_part(part)]
        if key in ("content", "parts") and isinstance(value, list)
        else value
        for key, value in message.items()
    }


def require_no_media(row: Row, unused_names: list[str], question_names: tuple[str, ...], context: str) -> None:
    """Refuse `row` if its question or an unused column has media. context: the `columns.context` that ignores them."""
    for name in (*question_names, *unused_names):
        value = convert_arrays(get_cell(row, name) if name in question_names else row.get(name))
        is_file_name = name not in question_names and isinstance(value, str) and _MEDIA_TEXT.match(value)
        if is_file_name or _contains_media(name, value):
            raise InputError(
                f"its cell {name!r} holds an image, audio or video, which the model would not see: "
                f"set columns.context={context} to use the text alone"
            )

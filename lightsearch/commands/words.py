"""The words after a command."""

import os
import re
from typing import Any

from lightsearch.config.schema import PARTS, parse
from lightsearch.errors import InputError

_UNTYPED = tuple(f"{group}." for group in ("env_args", *PARTS))  # no schema says what their values are


def _key_value(word: str, untyped: tuple[str, ...]) -> tuple[str, Any]:
    """Only the first `=` separates, so no value needs quotes beyond the shell's."""
    key, separator, value = word.partition("=")
    if not (key and separator):
        raise InputError(f"expected key=value, not {word!r}")
    return key, parse(value) if key.startswith(untyped) else value


def subject_and_settings(words: list[str], untyped: tuple[str, ...] = _UNTYPED) -> tuple[str | None, dict[str, Any]]:
    """The one word that is no setting, and the settings. An existing path counts even with a `=` in its name."""
    subjects = [word for word in words if "=" not in word] or [word for word in words[:1] if os.path.exists(word)]
    rest = list(words)
    if subjects:
        rest.remove(subjects[0])
    return next(iter(subjects), None), dict(_key_value(word, untyped) for word in rest)


def run_and_settings(words: list[str]) -> tuple[str, dict[str, Any]]:
    run, settings = subject_and_settings(words)
    if run is None:
        found = f": there is nothing at {words[0]}" if words else ""
        raise InputError(f"name a run's folder, such as runs/connect_four{found}")
    return run, settings


def runs_and_settings(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Any number of folders, whose names may hold a `=`."""
    runs = [word for word in words if not re.match(r"\w+=", word) or os.path.exists(word)]
    return runs, dict(_key_value(word, ()) for word in words if word not in runs)

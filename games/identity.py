"""Identify a game by its rules and parameters, so that positions of another game can be refused."""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from lightsearch.errors import InputError
from lightsearch.signatures import get_signature

_RULE_METHODS = ("player", "legal", "next", "returns", "probabilities")
_MAX_DESCRIPTION_LENGTH = 120
_MAX_NESTING_DEPTH = 8


class GameIdentity(NamedTuple):
    """Matches for two builds of one game, even where its file was imported twice."""

    source_checksum: int
    parameter_checksum: int
    description: str
    arguments: str | None = None  # of the class's constructor, as JSON, if they are known

    def matches(self, other: GameIdentity) -> bool:
        """Prefer the arguments to the attributes, which may hold caches or random hash keys."""
        if self.source_checksum != other.source_checksum:
            return False
        has_same_arguments = self.arguments is not None and self.arguments == other.arguments
        return has_same_arguments or self.parameter_checksum == other.parameter_checksum

    def with_arguments(self, game_class: type, arguments: dict[str, Any]) -> GameIdentity:
        """Return this identity with the constructor's `arguments`, unless they are not plain data."""
        bound_arguments = get_signature(game_class).bind(**arguments)
        bound_arguments.apply_defaults()
        try:
            return self._replace(arguments=json.dumps(bound_arguments.arguments, sort_keys=True))
        except TypeError, ValueError:
            return self

    def require_same(self, actual: GameIdentity) -> None:
        if actual is not self and not self.matches(actual):
            detail = "other rules or parameters" if actual.description == self.description else self.description
            raise InputError(
                f"these positions belong to {actual.description}, but the model or rules are for {detail}: "
                "create them with its own rules.start() or rules.replay()"
            )


def _format_value(value: Any, depth: int = 0) -> str:
    """Return a text that is equal for equal plain data. Any other object is represented by its type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Number | str | bytes | range | None):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"array{list(value.shape)}#{zlib.crc32(value.tobytes()):08x}"
    if depth < _MAX_NESTING_DEPTH:
        if isinstance(value, list | tuple):
            return f"[{', '.join(_format_value(item, depth + 1) for item in value)}]"
        if isinstance(value, set | frozenset | Mapping):
            items = value.items() if isinstance(value, Mapping) else value
            return f"{{{', '.join(sorted(_format_value(item, depth + 1) for item in items))}}}"
    return type(value).__name__


def create_identity(name: str, parameters: Mapping[str, Any], source: str = "") -> GameIdentity:
    """source: text that represents the rules' code."""
    arguments = ", ".join(f"{key}={_format_value(value)}" for key, value in sorted(parameters.items()))
    source_checksum = zlib.crc32(f"{name} {source}".encode(errors="replace"))
    parameter_checksum = zlib.crc32(arguments.encode(errors="replace"))
    if len(arguments) > _MAX_DESCRIPTION_LENGTH:
        arguments = f"{arguments[:_MAX_DESCRIPTION_LENGTH]}..."
    return GameIdentity(source_checksum, parameter_checksum, f"{name}({arguments})" if arguments else str(name))


def _is_constant(value: Any) -> bool:
    """Return whether `value` is of an immutable type, and so cannot be a cache."""
    return isinstance(value, Number | str | tuple | frozenset)


def _format_method(method: Any) -> str:
    """Return a text for the bytecode of `method`, and for the constants in its closure."""
    function = getattr(method, "py_func", method)
    code = getattr(function, "__code__", None)
    if code is None:
        return ""
    closure_values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            closure_values.append(cell.cell_contents)
    return _format_value((code.co_code, code.co_consts, code.co_names, list(filter(_is_constant, closure_values))))


def identify_game(name: str, game: Any) -> GameIdentity:
    """Return the identity of `game`, from its class's name, constants and rule methods, and from its attributes."""
    game_class = type(game)
    class_attributes = {key: getattr(game_class, key, None) for key in dir(game_class) if not key.startswith("_")}
    class_constants = {key: value for key, value in class_attributes.items() if _is_constant(value)}
    methods = [_format_method(getattr(game, method_name, None)) for method_name in _RULE_METHODS]
    attributes = {
        key: value
        for key, value in getattr(game, "__dict__", {}).items()
        if not key.startswith("_") or _is_constant(value)
    }
    return create_identity(name, attributes, _format_value((game_class.__name__, class_constants, methods)))

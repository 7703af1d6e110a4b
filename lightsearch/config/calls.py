"""Call a class or function with settings as its arguments."""

from collections.abc import Callable
from typing import Any

from lightsearch.config.schema import Part, coerce
from lightsearch.errors import InputError, unknown
from lightsearch.signatures import get_signature


def call(key: str, factory: Callable[..., Any], part: Part, **offered: Any) -> Any:
    """Call `factory` with the part's arguments, and with those `offered` ones that it asks for by name."""
    signature = get_signature(factory)
    parameters = signature.parameters
    arguments = {name: value for name, value in offered.items() if name in parameters}
    for name, value in part.items():
        if name in ("observation_shape", "num_actions", "task", "value_prefix") and name in offered:
            raise InputError(f"{key}.{name} comes from the game or the algorithm, and cannot be set")
        if name in parameters:
            annotation = parameters[name].annotation
            typed = annotation in (int, float, bool, int | None, float | None, bool | None)
            arguments[name] = coerce(f"{key}.{name}", value, annotation) if typed else value
        elif any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
            arguments |= {} if name == "name" else {name: value}
        elif name != "name":
            raise unknown("setting", f"{key}.{name}", [f"{key}.{known}" for known in ("name", *parameters)])
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"{key}: {factory.__name__}() cannot be built: {error}") from None
    try:
        return factory(**arguments)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None

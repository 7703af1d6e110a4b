"""Signatures of user-defined callables."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

# What evaluating an annotation raises for a name, a submodule or a lazy import that exists only for type checkers.
ANNOTATION_ERRORS = (NameError, AttributeError, ImportError)


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return `inspect.signature(function)`, with undefined names in annotations as forward references.

    Python evaluates annotations lazily, so valid code may use a name that it imports only under `TYPE_CHECKING`.
    """
    try:
        return inspect.signature(function)
    except ANNOTATION_ERRORS:
        return inspect.signature(function, annotation_format=import_module("annotationlib").Format.FORWARDREF)

"""Optional dependencies: import one, or say how to install the extra that provides it."""

import sys
from importlib import import_module
from typing import Any

from lightsearch.errors import InputError

# pyproject.toml's markers omit these distributions after Python 3.14, since they have no later build.
_PYTHON_314_DISTRIBUTIONS = {
    "atari": "ale-py",
    "cuda": "numba-cuda",
    "dmc": "dm-tree",
    "openspiel": "open-spiel",
    "ray": "ray",
}
_PREREQUISITES = {"box2d": "install swig and a C++ compiler (on Debian, apt install swig g++), and "}
_SECOND_COMMANDS = {"dmc": " && pip install --no-deps dm-control"}


def format_install_advice(extra: str) -> str:
    """Return one line that says how to install `extra`, with which Python, and that ends with the command."""
    prerequisite = _PREREQUISITES.get(extra, "")
    major, minor = sys.version_info[:2]
    if extra in _PYTHON_314_DISTRIBUTIONS and (major, minor) > (3, 14):
        distribution = _PYTHON_314_DISTRIBUTIONS[extra]
        prerequisite = f"{distribution} has no build for Python {major}.{minor}, so use Python 3.14, and "
    return f'{prerequisite}in the lightsearch clone run pip install -e ".[{extra}]"{_SECOND_COMMANDS.get(extra, "")}'


def create_missing_extra_error(extra: str, purpose: str) -> InputError:
    """purpose: the feature that requires `extra`, as the subject of the message."""
    return InputError(f"{purpose} requires the extra {extra}: {format_install_advice(extra)}")


def import_optional(module_name: str, extra: str, purpose: str) -> Any:
    """Import a module that `extra` provides, or raise an `InputError` with the install recipe."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise create_missing_extra_error(extra, purpose) from error

"""Errors whose message alone tells the user what to mend."""

import difflib
import math
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

_NOT_THE_USERS = ("lightsearch.", "contextlib")
_ALLOCATION_FAILURES = ("out of memory", "DefaultCPUAllocator", "std::bad_alloc")


class LightsearchError(Exception):
    """A failure that the command line reports in one line."""

    exit_status = 1


class InputError(LightsearchError, ValueError):
    """A setting, file, game or model that cannot be used as given."""

    exit_status = 2


class WorkersLostError(LightsearchError):
    """Workers have died and cannot be replaced. What the run had so far is sound."""


class NotFiniteError(LightsearchError, FloatingPointError):
    """A NaN or an infinity where a number is needed."""


class DeviceMemoryError(LightsearchError):
    """An allocation has failed, on a GPU or on the host."""


@contextmanager
def if_memory_runs_out(advice: str) -> Iterator[None]:
    """Say what to lower. The outermost advice stands, since it has the names that the user knows."""
    try:
        yield
    except (RuntimeError, MemoryError, DeviceMemoryError) as error:
        # Only for CUDA does torch have a class of its own.
        if not isinstance(error, MemoryError) and not any(text in str(error) for text in _ALLOCATION_FAILURES):
            raise
        raise DeviceMemoryError(f"the device ran out of memory: {advice}") from error


def describe(error: Exception, source: str) -> str:
    """An error in one line, with the innermost place in the user's own code that it passed through."""
    if isinstance(error, LightsearchError):
        return str(error)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = Path(frame.f_code.co_filename)
        if "site-packages" not in file.parts and not frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
            source = f"{frame.f_code.co_name}() at {file.name}:{line}"
            break
    return f"{source} raised {type(error).__name__}: {' '.join(str(error).split())}"


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a mistyped name, with its nearest match."""
    choices = sorted(choices)
    if nearest := difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.55):
        return InputError(f"unknown {kind} {name!r}: did you mean {nearest[0]!r}?")
    shown = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return InputError(f"unknown {kind} {name!r}: choose from {shown}")


def numbered(kind: str, faults: dict[int, str]) -> str:
    """The first few faults by number, with equal ones together."""
    numbers: dict[str, list[int]] = {}
    for number, fault in faults.items():
        numbers.setdefault(fault, []).append(number)
    shown = [
        f"{kind}{'s' * (len(each) > 1)} {', '.join(map(str, each[:5]))}{', ...' * (len(each) > 5)}: {fault}"
        for fault, each in list(numbers.items())[:5]
    ]
    return "; ".join(shown) + (f" ({len(faults):,} {kind}s in all)" if len(faults) > 5 else "")


def require_whole(name: str, value: object, lowest: int, highest: int = 2**31 - 1) -> None:
    """Refuse anything but a whole number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}")


def require_between(name: str, value: float, lowest: float, highest: float = 1e30) -> None:
    """Refuse a number outside the bounds, or NaN."""
    if not lowest <= value <= highest:
        bounds = f"at least {lowest:g}" if highest == 1e30 else f"between {lowest:g} and {highest:g}"
        raise InputError(f"{name} must be {bounds}, not {value!r}")


def as_range(name: str, bounds: Any) -> tuple[float, float]:
    """(lowest, highest), refusing anything but two finite numbers in that order."""
    try:
        low, high = bounds
        if -math.inf < low < high < math.inf:
            return float(low), float(high)
    except TypeError, ValueError:
        pass
    raise InputError(f"{name} must be two finite numbers, the lower one first, not {bounds!r}")

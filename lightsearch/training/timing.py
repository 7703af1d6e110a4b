"""Where the time goes."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Stopwatch:
    """Seconds by activity. Time in a nested activity counts for that one alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._current, self._since = "other", time.perf_counter()

    def _switch(self, activity: str) -> str:
        now, previous = time.perf_counter(), self._current
        self.seconds[previous] += now - self._since
        self._current, self._since = activity, now
        return previous

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        previous = self._switch(activity)
        try:
            yield
        finally:
            self._switch(previous)

    def timed(self, activity: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(function, updated=())(self.timing(activity)(function))

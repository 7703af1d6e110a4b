"""Turn Ctrl-C, SIGTERM and SIGHUP into a request to stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_requests: ContextVar[list[int]] = ContextVar("requests")


@contextmanager
def handled(handler: Callable[[int, Any], None], *numbers: int) -> Iterator[None]:
    """Only the main thread can take signals; elsewhere this does nothing."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {each: signal.signal(each, handler) for each in numbers if in_main_thread}
    try:
        yield
    finally:
        for each, earlier in previous.items():
            signal.signal(each, earlier)


def get_stop_signals() -> list[int]:
    """Return the signals that stop a run. SIGHUP stays ignored where it is, as under nohup."""
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers


@contextmanager
def stop_requests(on_signal: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """Yield a list that gains each signal's number, before `on_signal` runs. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        on_signal()

    token = _requests.set(received)
    try:
        with handled(note, *get_stop_signals()):
            yield received
    finally:
        _requests.reset(token)


def is_stopping() -> bool:
    return bool(_requests.get(None))


def stopped_by(number: int) -> BaseException:
    """The usual effect of a signal."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)

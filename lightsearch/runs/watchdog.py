"""Make a stop signal take effect even if the user's code hangs.

Once a signal has arrived and the work has stalled, three measures follow each other:
1. `HangInterrupt` is raised in the main thread.
2. If native code or a bare `except` keeps that from arriving, another thread saves the run and exits the process.
3. If native code holds the GIL, so that no thread can run, a subprocess kills the process (`kill_timer.py`).

All three apply only inside an interruptible block, so none of them ends a save.
"""

import math
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Self

from lightsearch.runs.activity import sample_activity
from lightsearch.runs.kill_timer import DISARMED_EXPONENT, EXPONENT_OFFSET
from lightsearch.runs.signals import get_stop_signals, stop_requests

INTERRUPT_TIMEOUT = 2.0  # seconds between measures 1 and 2
KILL_TIMEOUT = 15  # seconds without the GIL before measure 3, doubled until it exceeds the block's timeout
_POLL_INTERVAL = 0.1
_HEARTBEAT = 0
_wakeup_descriptors: set[int] = set()


class HangInterrupt(KeyboardInterrupt):
    """Ends stalled work. Libraries that block, such as Ray, let only a `KeyboardInterrupt` through."""


def _detach_forked_child() -> None:
    """Keep a forked child from reporting its own signals as the run's."""
    if _wakeup_descriptors:
        signal.set_wakeup_fd(-1)
        _wakeup_descriptors.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_detach_forked_child)


class Watchdog:
    """Collects stop signals in `signals`. Outside the main thread, which alone receives signals, it does nothing.

    rescue: called in another thread with the main thread's call stack, before the exit.
    get_progress: returns a value that changes for as long as the work advances.
    """

    def __init__(
        self, rescue: Callable[[set[CodeType]], None], get_progress: Callable[[], object] = lambda: None
    ) -> None:
        self.signals: list[int] = []
        self.has_interrupted = False
        self._rescue = rescue
        self._get_progress = get_progress
        self._timeout: float | None = None  # of the interruptible block; None outside one
        self._block_count = 0
        self._is_interrupt_due = False
        self._rescue_lock = threading.RLock()  # holds the main thread back during a rescue
        self._closed = threading.Event()
        self._kill_timer: subprocess.Popen[bytes] | None = None
        self._wakeup_descriptor: int | None = None
        self._main_thread_id = threading.get_ident()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.signals = stack.enter_context(stop_requests(self._raise_if_due))
            if threading.current_thread() is threading.main_thread():
                self._start_kill_timer(stack)
                thread = threading.Thread(target=self._watch, daemon=True)
                thread.start()
                stack.callback(thread.join)
                if self._kill_timer:
                    stack.callback(self._kill_timer.kill)
                stack.callback(self._closed.set)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *error_info: object) -> None:
        self._close()

    def _start_kill_timer(self, stack: ExitStack) -> None:
        if sys.platform == "win32":
            return
        read_descriptor, write_descriptor = os.pipe()
        stack.callback(os.close, read_descriptor)
        stack.callback(os.close, write_descriptor)
        os.set_blocking(write_descriptor, False)
        script = Path(__file__).with_name("kill_timer.py")
        arguments = [os.getpid(), KILL_TIMEOUT, *map(int, get_stop_signals())]
        command = [sys.executable, "-I", "-S", str(script), *map(str, arguments)]
        self._kill_timer = stack.enter_context(subprocess.Popen(command, stdin=read_descriptor, stdout=subprocess.PIPE))
        stack.callback(self._kill_timer.kill)
        # Python writes a signal's number to this descriptor at once, from C.
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(write_descriptor, warn_on_full_buffer=False))
        self._wakeup_descriptor = write_descriptor
        _wakeup_descriptors.add(write_descriptor)
        stack.callback(_wakeup_descriptors.discard, write_descriptor)

    def _notify_kill_timer(self, message: int) -> None:
        if self._wakeup_descriptor is not None:
            with suppress(BlockingIOError):
                os.write(self._wakeup_descriptor, bytes([message]))

    @contextmanager
    def interruptible(self, timeout: float) -> Iterator[None]:
        """Interrupt the block if, after a stop signal, it makes no progress for `timeout` seconds.

        With a `timeout` of 0, the signal interrupts it in any case.
        """
        self._notify_kill_timer(EXPONENT_OFFSET + math.ceil(math.log2(max(timeout / KILL_TIMEOUT, 1))))
        self._block_count += 1
        self._is_interrupt_due = timeout == 0
        self._timeout = timeout
        try:
            yield
        finally:
            with self._rescue_lock:
                self._timeout = None
            self._notify_kill_timer(EXPONENT_OFFSET + DISARMED_EXPONENT)

    def _raise_if_due(self) -> None:
        if self._is_interrupt_due and self._timeout is not None:
            self._is_interrupt_due = False
            self.has_interrupted = True
            with self._rescue_lock:
                raise HangInterrupt

    def _interrupt_main_thread(self) -> None:
        self._is_interrupt_due = True
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGTERM)
        else:
            signal.pthread_kill(self._main_thread_id, signal.SIGTERM)

    def _wait_for_signal(self) -> int | None:
        """Return the first stop signal's number, even if no handler can run, or None once the watchdog is closed."""
        if self._kill_timer and self._kill_timer.stdout:
            message = self._kill_timer.stdout.read(1)
            if message:
                return message[0]
        while not self._closed.wait(_POLL_INTERVAL):
            if self.signals:
                return self.signals[0]
        return None

    def _watch(self) -> None:
        signal_number = self._wait_for_signal()
        if signal_number is None:
            return
        last_progress: object = None
        stalled_seconds = 0.0  # counted, so that time suspended by Ctrl-Z is left out
        is_interrupted = False
        rescue_thread = threading.Thread(target=self._rescue_and_exit, args=[signal_number], daemon=True)
        while not self._closed.wait(_POLL_INTERVAL):
            self._notify_kill_timer(_HEARTBEAT)
            timeout = self._timeout
            activity = sample_activity(self._main_thread_id) if timeout else None
            progress = self._block_count, self._get_progress(), activity
            stalled_seconds += _POLL_INTERVAL
            if timeout is None or progress != last_progress:
                last_progress = progress
                stalled_seconds = 0.0
                is_interrupted = False
            elif stalled_seconds > timeout and not is_interrupted:
                is_interrupted = True
                self._interrupt_main_thread()
            elif stalled_seconds > timeout + INTERRUPT_TIMEOUT and rescue_thread.ident is None:
                rescue_thread.start()

    def _rescue_and_exit(self, signal_number: int) -> None:
        with self._rescue_lock:
            if self._timeout is None:  # the block has ended after all
                return
            self._interrupt_main_thread()  # if it ever runs Python again, it waits for the lock in the handler
            time.sleep(_POLL_INTERVAL)
            self._notify_kill_timer(EXPONENT_OFFSET + DISARMED_EXPONENT)
            frames = traceback.walk_stack(sys._current_frames()[self._main_thread_id])
            try:
                self._rescue({frame.f_code for frame, _ in frames})
            finally:
                os._exit(128 + signal_number)

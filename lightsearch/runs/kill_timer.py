"""The watchdog's subprocess, which needs neither the run's interpreter nor its GIL.

Arguments: the run's process id, the timeout in seconds, and the numbers of the stop signals. Standard input carries the
run's signal numbers, heartbeats and timeout exponents, one byte each. The first stop signal is echoed to standard
output. After that, the run is killed if its heartbeats stop for timeout * 2**exponent. Only the standard library may be
imported.
"""

import os
import select
import signal
import sys
from contextlib import suppress

EXPONENT_OFFSET = 128  # added to an exponent, to distinguish it from a signal number
DISARMED_EXPONENT = 127


def watch_parent(parent_id: int, timeout: int, *stop_signals: int) -> None:
    for number in stop_signals:
        signal.signal(number, signal.SIG_IGN)
    is_stopping = False
    exponent = DISARMED_EXPONENT
    silent_seconds = 0  # counted, not read from a clock, so that time suspended by Ctrl-Z is left out
    while os.getppid() == parent_id:
        if select.select([0], [], [], 1)[0]:
            message = os.read(0, 1)
            if not message:
                return
            if message[0] >= EXPONENT_OFFSET:
                exponent = message[0] - EXPONENT_OFFSET
            elif message[0] in stop_signals and not is_stopping:
                is_stopping = True
                os.write(1, message)
            silent_seconds = 0
        elif silent_seconds == timeout * 2**exponent:
            with suppress(OSError):  # the terminal may be closed
                print(
                    f"lightsearch: killed, because native code held the GIL for {silent_seconds} s after the stop "
                    "signal. The last checkpoint is intact.",
                    file=sys.stderr,
                )
            os.kill(parent_id, signal.SIGKILL)
            return
        elif is_stopping:
            silent_seconds += 1


if __name__ == "__main__":
    watch_parent(*map(int, sys.argv[1:]))

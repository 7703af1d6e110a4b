"""Whether two pieces of mathematics are equal, by a deadline."""

import json
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

from lightsearch.errors import LightsearchError
from lightsearch.extras import import_optional


class NoVerdict(Exception):
    """A verifier could not decide."""


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()


class MathWorker:
    """SymPy in a process that is started when first needed, and again after each missed deadline."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        if not find_spec("latex2sympy2_extended"):
            import_optional("latex2sympy2_extended", "llm", "comparing mathematics")
        command = [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._end = weakref.finalize(self, _end, process)
        assert process.stdout
        if process.stdout.readline().strip() != b"ready":
            raise LightsearchError(f"the math worker does not start: `{subprocess.list2cmdline(command)}` shows why")
        return process

    def compare(self, expected: str, actual: str, tolerance: Fraction, seconds: float) -> bool:
        with self._lock:
            process = self._process if self._process and self._process.poll() is None else self._start()
            assert process.stdin and process.stdout
            self._process, reply = None, b""
            try:
                process.stdin.write(json.dumps([expected, actual, str(tolerance), seconds]).encode() + b"\n")
                process.stdin.flush()
                reply = process.stdout.readline()
            except OSError:
                pass
            finally:
                if not reply:
                    self._end()
            if not reply:
                raise NoVerdict(f"no verdict within {seconds:g} s")
            self._process = process
            return json.loads(reply)

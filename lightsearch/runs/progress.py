"""Progress on standard error: a live display on a terminal, plain lines elsewhere."""

import re
import time
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

_SECONDS_BETWEEN_LINES = 10


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def printable(text: str) -> str:
    """With control characters spelt out, so that a model's or a file's text cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody reads any more, as when Ctrl-C has ended `tee`. That is no reason to lose work."""
        self.quiet = True


class Progress:
    """A failed write is ignored: a closed terminal must not keep a run from saving."""

    def __init__(self, quiet: bool) -> None:
        self._console = _Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def say(self, message: str) -> None:
        with suppress(OSError):
            self._console.print(message, soft_wrap=True)

    def show(self, done: float, lines: list[str]) -> None:
        """done: the share of the budget that is spent."""
        if self._console.is_interactive:
            with suppress(OSError):
                self._live.start()
                self._live.update(Group(Text("\n".join(lines)), ProgressBar(1, done, width=60)), refresh=True)
        elif done >= 1 or time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            self.say(f"{done:4.0%} " + " | ".join(lines))

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

"""The best episode that training has played, where there is one player: a solution to an optimisation problem."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightsearch.jit import Array
from lightsearch.runs.checkpoint import write_atomically

BEST = "best.json"


class BestEpisode:
    def __init__(self, spell_out: Callable[[dict[str, Any]], dict[str, Any]] = dict) -> None:
        """spell_out: from a record to what more a reader needs."""
        self.record: dict[str, Any] | None = None
        self._written: dict[str, Any] | None = None
        self._spell_out = spell_out

    def offer(self, rows: Array, returns: Array, steps: int, describe: Callable[[int], dict[str, Any]]) -> None:
        """rows: the episodes that have just ended, of all those with returns [B]."""
        if len(rows):
            row = int(rows[returns[rows].argmax()])
            if self.record is None or returns[row] > self.record["return"]:
                self.record = {"return": float(returns[row]), "found_at_step": steps} | describe(row)

    def keep(self, record: dict[str, Any]) -> None:
        """Another's record, if it is better."""
        self.record = max(self.record or record, record, key=lambda each: each["return"])

    def write(self, folder: Path) -> None:
        if self.record is not None and self.record is not self._written:
            fields = (self.record | self._spell_out(self.record)).items()
            lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields)
            write_atomically(folder / BEST, f"{{\n{lines}\n}}\n".encode())
            self._written = self.record

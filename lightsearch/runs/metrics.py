"""metrics.jsonl and TensorBoard."""

import json
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

METRICS = "metrics.jsonl"


def _parse_row(line: bytes) -> dict[str, Any] | None:
    """Return the row in `line`, or None if the line is damaged."""
    try:
        row = json.loads(line)
    except ValueError:
        return None
    if not isinstance(row, dict) or not {"steps", "seconds"} <= row.keys():
        return None
    return row if all(isinstance(value, int | float) for value in row.values()) else None


def read_metrics(run_directory: Path) -> list[dict[str, Any]]:
    """Return the intact rows of metrics.jsonl. Truncated and damaged lines are skipped; a missing file has no rows."""
    try:
        lines = (run_directory / METRICS).read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []
    return [row for row in map(_parse_row, lines) if row is not None]


class MetricsLog:
    """Writes in the caller's thread, so that a full disk is an ordinary error."""

    def __init__(self, folder: Path, size: int, steps: int) -> None:
        """Go on from a checkpoint at `steps`, when metrics.jsonl had `size` bytes. Later rows are void."""
        self._lines = (folder / METRICS).open("ab", buffering=0)
        complete_size = (folder / METRICS).read_bytes().rfind(b"\n", 0, size) + 1  # without a truncated last line
        self.size = self._lines.truncate(complete_size)
        self.has_lost_rows = complete_size < size
        (folder / "tensorboard").mkdir(exist_ok=True)
        self._events = RecordWriter((folder / "tensorboard" / f"events.out.tfevents.{time.time_ns()}").open("wb", 0))
        self._event(file_version="brain.Event:2")
        self._event(step=steps + 1, session_log=SessionLog(status=SessionLog.START))

    def _event(self, **fields: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def write(self, row: dict[str, Any]) -> None:
        line = json.dumps(row).encode() + b"\n"
        while line:
            written = self._lines.write(line)
            line, self.size = line[written:], self.size + written
        values = [Summary.Value(tag=key, simple_value=value) for key, value in row.items() if key != "steps"]
        self._event(step=row["steps"], summary=Summary(value=values))

    def close(self) -> None:
        self._lines.close()
        self._events.close()

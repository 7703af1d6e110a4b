"""The replay buffer: one row per round of moves, one column per parallel game.

A game's steps follow each other down its column, and a discount of 0 marks where one episode ends and the
next begins (an environment's episode has one more row, its final observation). So steps can be learned from
at once, and games in progress need no buffer of their own.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightsearch.config.schema import Replay
from lightsearch.errors import InputError
from lightsearch.jit import Array
from lightsearch.runs import checkpoint
from lightsearch.training.collector import Fields

_CHUNK_BYTES = 64 * 2**20
_FILE_NAME = re.compile(rf"(\d{{9,}}|revised)-\d{{9,}}\.pt({re.escape(checkpoint.PARTIAL_SUFFIX)})?")


class ReplayBuffer:
    """Named arrays [T, B, ...], where row t of the run lies at t % T."""

    def __init__(self, fields: Fields, games: int, settings: Replay) -> None:
        self._row_bytes = games * sum(np.dtype((dtype, shape)).itemsize for dtype, shape in fields.values())
        self.capacity = max(min(settings.steps // games, settings.megabytes * 2**20 // self._row_bytes), 2)
        self.games, self._recent_share = games, settings.recent_share
        self.fields = {name: np.zeros((self.capacity, games, *shape), dtype) for name, (dtype, shape) in fields.items()}
        self.rows = 0  # ever added
        self.shortest_window = 32  # rows
        self.revised = {"closing"} & fields.keys()  # the small fields that change after they are added
        self._added = list(fields)
        self._chunks: list[tuple[int, int]] = []  # the spans of rows that are on disk
        self._revision = 0

    @property
    def first_row(self) -> int:
        """The oldest row still in use. Early play is poor, so the window starts short and grows with the run."""
        return self.rows - min(self.rows, self.capacity, self.shortest_window + int(self.rows * self._recent_share))

    def add(self, **step: Array) -> None:
        """Append one step of every game."""
        for name in self._added:
            self.fields[name][self.rows % self.capacity] = step[name]
        self.rows += 1

    def cut(self, games: slice) -> None:
        """These games will not go on. Their newest row becomes a final observation, which returns bootstrap from."""
        row = (self.rows - 1) % self.capacity
        self.fields["closing"][row, games][self.fields["discount"][row, games] != 0] = True

    def add_revised(self, name: str, dtype: Any) -> Array:
        """A further field [T, B], which the caller fills."""
        self.fields[name] = np.zeros((self.capacity, self.games), dtype)
        self.revised.add(name)
        return self.fields[name]

    def oldest_with(self, frames: int) -> int:
        """The oldest row in use whose stack of frames is whole."""
        return self.first_row + frames - 1 if self.first_row else 0

    def frame_steps(self, times: Array, games: Array, count: int, ahead: int = 0) -> Array:
        """[N, count + ahead] the steps of the last `count` observations up to rows of the run [N], then later ones.

        An episode's first observation stands in for those before it.
        """
        offsets = np.arange(1 - count, ahead + 1)
        if count > 1:
            offsets = np.maximum(offsets, -self.fields["age"][times % self.capacity, games, None])
        rows = np.minimum(times[:, None] + offsets, self.rows - 1) % self.capacity
        return rows * self.games + games[:, None]

    def flat(self, name: str) -> Array:
        """A field as [T * B, ...], the form that `draw` indexes."""
        values = self.fields[name]
        return values.reshape(-1, *values.shape[2:])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """[count] steps, uniformly from the window."""
        return rng.integers(self.first_row * self.games, self.rows * self.games, count) % (self.capacity * self.games)

    def _files(self, folder: Path) -> dict[Path, tuple[tuple[int, int], list[str]]]:
        """The files of the latest checkpoint, each with its span of rows and its fields."""
        fixed = [name for name in self.fields if name not in self.revised]
        files = {folder / "replay" / f"{span[0]:09}-{span[1]:09}.pt": (span, fixed) for span in self._chunks}
        if self.revised and self.rows:
            span = self.first_row, self.rows
            files[folder / "replay" / f"revised-{self._revision:09}.pt"] = span, sorted(self.revised)
        return files

    def save(self, folder: Path) -> dict[str, Any]:
        """Write what is not yet on disk, and return what a checkpoint needs to find it all."""
        (folder / "replay").mkdir(exist_ok=True)
        self._chunks, self._revision = [span for span in self._chunks if span[1] > self.first_row], self._revision + 1
        written = list(self._chunks)
        start = max(written[-1][1] if written else 0, self.first_row)
        per_chunk = max(min(_CHUNK_BYTES // self._row_bytes, self.capacity // 4), 1)
        self._chunks += [(first, min(first + per_chunk, self.rows)) for first in range(start, self.rows, per_chunk)]
        for path, (span, names) in list(self._files(folder).items())[len(written) :]:
            rows = np.arange(*span) % self.capacity
            checkpoint.save(path, {name: torch.from_numpy(self._bytes(name)[rows]) for name in names})
        return {"rows": self.rows, "chunks": list(self._chunks), "revision": self._revision}

    def _bytes(self, name: str) -> Array:
        return self.fields[name].reshape(self.capacity, -1).view(np.uint8)

    def tidy(self, folder: Path) -> None:
        for path in set((folder / "replay").iterdir()) - self._files(folder).keys():
            if _FILE_NAME.fullmatch(path.name):  # any other file is the user's
                path.unlink()

    def restore(self, folder: Path, state: dict[str, Any]) -> None:
        self.rows, self._chunks, self._revision = state["rows"], list(state["chunks"]), state["revision"]
        for path, (span, names) in self._files(folder).items():
            chunk, rows = checkpoint.load(path), np.arange(*span) % self.capacity
            for name in names:
                expected_shape = len(rows), self._bytes(name).shape[1]
                if name not in chunk or chunk[name].shape != expected_shape:
                    raise InputError(
                        f"{path} has no field {name!r} of {expected_shape[0]} rows and {expected_shape[1]} bytes "
                        "per row: the file belongs to another run, or the game's observations or actions have changed"
                    )
                self._bytes(name)[rows] = chunk[name].numpy()

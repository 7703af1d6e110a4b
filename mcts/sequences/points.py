"""Sequences that share their beginnings, and places in them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lightsearch.jit import Array


@dataclass(frozen=True, eq=False)
class Prompt:
    """Where a tree starts. limit: the most tokens that a response may have."""

    observation: Any
    limit: int
    tokens: Array = field(default_factory=lambda: np.zeros(0, np.int64), repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """Tokens that were drawn in one go, after the point `parent`. A tree's first branch is empty."""

    prompt: Prompt
    parent: Point | None
    tokens: Array  # int64 [N]
    log_probabilities: Array  # float64 [N]
    finished: bool  # the model ended the response with the last of them
    start: int  # the response's tokens before them
    log_probability_before: float


class Point(NamedTuple):
    """A node: the place after `offset` tokens of `sequence`. Any point before a response's end can be forked."""

    sequence: Branch
    offset: int

    @classmethod
    def root(cls, prompt: Prompt) -> Point:
        return cls(Branch(prompt, None, np.zeros(0, np.int64), np.zeros(0), False, 0, 0.0), 0)

    def followed_by(self, tokens: Any, log_probabilities: Any, finished: bool) -> Point:
        """The end of a new branch that leaves from here."""
        ids, values = np.array(tokens, np.int64), np.array(log_probabilities, np.float64)
        ids.flags.writeable = values.flags.writeable = False
        parent = self.sequence.parent if self.sequence.parent and not self.offset else self
        return Point(Branch(self.prompt, parent, ids, values, finished, self.depth, self.log_probability), len(ids))

    def _path(self, name: str) -> Array:
        pieces: list[Array] = []
        point: Point | None = self
        while point is not None:
            pieces.append(getattr(point.sequence, name)[: point.offset])
            point = point.sequence.parent
        return np.concatenate(pieces[::-1])

    @property
    def prompt(self) -> Prompt:
        return self.sequence.prompt

    @property
    def depth(self) -> int:
        """The length of the response up to here."""
        return self.sequence.start + self.offset

    @property
    def tokens(self) -> Array:
        """[depth] the response up to here, without the prompt."""
        return self._path("tokens")

    @property
    def log_probabilities(self) -> Array:
        """[depth] of `tokens`."""
        return self._path("log_probabilities")

    @property
    def log_probability(self) -> float:
        """Of the whole response up to here."""
        return self.sequence.log_probability_before + float(self.sequence.log_probabilities[: self.offset].sum())

    @property
    def surprisal(self) -> float:
        """The mean over the response up to here."""
        return -self.log_probability / max(self.depth, 1)

    @property
    def finished(self) -> bool:
        return self.sequence.finished and self.offset == len(self.sequence.tokens)

    @property
    def truncated(self) -> bool:
        """Whether the response has reached its limit unfinished."""
        return self.depth >= self.prompt.limit and not self.finished

    @property
    def ended(self) -> bool:
        return self.finished or self.truncated

    def __repr__(self) -> str:
        return f"Point(depth={self.depth}, finished={self.finished})"


def distinct(points: list[Point]) -> list[Point]:
    """The first of each set of points that spell the same response."""
    firsts: dict[bytes, Point] = {}
    for point in points:
        firsts.setdefault(point.tokens.tobytes(), point)
    return list(firsts.values())

"""One problem's tree, with its share of randomness and its token budget."""

import sys
import types
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightsearch.devices.arrays import to_numpy
from lightsearch.errors import InputError, NotFiniteError
from lightsearch.jit import Array
from lightsearch.mcts.sequences.points import Point
from lightsearch.mcts.sequences.sampler import Request, Scorer, Stop, as_stop, room_after


@types.coroutine
def _answered(requests: list[Request]) -> Generator[list[Request]]:
    yield requests  # to the forest, which resumes us when each has its end


@dataclass
class _Fork:
    start: Point
    end: Point
    room: int  # tokens that it may still draw
    done: bool = False

    def take(self, request: Request) -> int:
        """Join what the sampler drew to the branch so far, and count it."""
        assert request.end is not None
        new, before = request.end.sequence, self.end.sequence
        count = len(new.tokens)
        if not 1 <= count <= request.max_tokens or new.start != self.end.depth or len(new.log_probabilities) != count:
            raise InputError(f"the sampler must add 1 to {request.max_tokens} tokens to a node, each with a logarithm")
        if self.end == self.start:
            self.end = request.end
        else:
            tokens = np.concatenate([before.tokens, new.tokens])
            values = np.concatenate([before.log_probabilities, new.log_probabilities])
            self.end = self.start.followed_by(tokens, values, new.finished)
        self.room -= count
        self.done = new.finished or request.stopped or not self.room or count < request.max_tokens
        return count


class Tree:
    """What a branching rule works on.

    index: its place among the observations.
    ends: the end of every branch, parents first.
    leaves: those of them that end a response.
    tokens: generated so far, out of `budget`.
    passes: what each pass of the rule returned.
    """

    def __init__(self, index: int, root: Point, scorer: Scorer, seed: int, budget: int | None) -> None:
        self.index, self.root, self.scorer, self.budget = index, root, scorer, budget
        self.rng = np.random.default_rng(seed % 2**64)
        self.ends: list[Point] = []
        self.leaves: list[Point] = []
        self.passes: list[Any] = []
        self.scores: dict[Point, float] = {}
        self.tokens = self._longest = 0

    @property
    def remaining(self) -> int:
        return sys.maxsize if self.budget is None else self.budget - self.tokens

    @property
    def spent(self) -> bool:
        return self.remaining <= 0

    @property
    def used_reference(self) -> bool:
        """Whether a scorer that knows the answer has been asked."""
        return bool(self.scores) and self.scorer.uses_reference

    def _rest(self, point: Point) -> int:
        """A cautious guess at the tokens from `point` to its response's end: as far as the longest one so far."""
        limit = point.prompt.limit
        return (self._longest if point.depth < self._longest else limit) - point.depth

    def affordable(self, point: Point) -> int:
        """How many responses the budget could still finish from `point`; at least 1."""
        return max(self.remaining // max(self._rest(point), 1), 1)

    def score(self, points: Sequence[Point]) -> Array:
        """[N] the scorer's view of the points. It sees each once."""
        if new := list(dict.fromkeys(point for point in points if point not in self.scores)):
            self.scores.update(zip(new, checked_scores(self.scorer, new).tolist(), strict=True))
        return np.array([self.scores[point] for point in points])

    def _reserve(self, forks: list[_Fork], stop: Stop) -> list[Request]:
        """Requests for as many of the first forks as the budget covers at once."""
        requests: list[Request] = []
        free = self.remaining
        for fork in forks:
            share = min(fork.room, max(self._rest(fork.end), self.remaining // len(forks)))
            if share > free and requests:
                break
            requests.append(Request(fork.end, min(share, free), stop, int(self.rng.integers(2**63))))
            free -= requests[-1].max_tokens
        return requests

    async def extend_each(
        self, points: Sequence[Point], max_tokens: int | None = None, stop: Stop | str = ()
    ) -> list[Point | None]:
        """Like `extend`, with None for each fork that the budget did not cover."""
        waiting = forks = [_Fork(point, point, room_after(point, max_tokens)) for point in points]
        if any(point.prompt is not self.root.prompt for point in points):
            raise InputError("a tree can fork only at its own points")
        while waiting and not self.spent:
            requests = self._reserve(waiting, as_stop(stop))
            await _answered(requests)
            for fork, request in zip(waiting, requests, strict=False):
                self.tokens += fork.take(request)
                self._longest = max(self._longest, fork.end.depth if fork.end.ended else 0)
            waiting = [fork for fork in waiting if not fork.done]
        self.ends += [fork.end for fork in forks if fork.end != fork.start]
        self.leaves += [fork.end for fork in forks if fork.end.ended]
        return [fork.end if fork.done else None for fork in forks]

    async def extend(
        self, points: Sequence[Point], max_tokens: int | None = None, stop: Stop | str = ()
    ) -> list[Point]:
        """Draw one branch from each point, to the response's end, `max_tokens` or a `stop` text, and give the ends.

        Earlier points come first where the budget is short, and those that it does not cover are left out.
        """
        return [end for end in await self.extend_each(points, max_tokens, stop) if end]


def in_order(trees: Iterable[Tree]) -> list[Tree]:
    return sorted(trees, key=lambda tree: tree.index)


def checked_scores(scorer: Scorer, points: Sequence[Point]) -> Array:
    scores = to_numpy(scorer.score(points), np.dtype(np.float64)) if points else np.zeros(0)
    if scores.shape != (len(points),):
        raise InputError(f"a scorer must give one number for each of {len(points)} nodes, not {list(scores.shape)}")
    if not np.isfinite(scores).all():
        raise NotFiniteError("the scorer gave NaN or an infinite number")
    return scores

"""What search over sequences asks of a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from lightsearch.errors import InputError
from lightsearch.jit import Array
from lightsearch.mcts.sequences.points import Point, Prompt

type Stop = tuple[str, ...]


class Extension(NamedTuple):
    """What `Sampler.extend` drew, one entry per node."""

    nodes: list[Point]
    tokens: list[Array]
    log_probabilities: list[Array]
    finished: Array
    truncated: Array

    @classmethod
    def of(cls, nodes: list[Point]) -> Extension:
        """From the ends of the new branches."""
        return cls(
            nodes,
            [node.sequence.tokens for node in nodes],
            [node.sequence.log_probabilities for node in nodes],
            np.array([node.finished for node in nodes], bool),
            np.array([node.truncated for node in nodes], bool),
        )


class Sampler(Protocol):
    """Optional methods: `decode(tokens) -> str`, and `release(prompt)`, called when that tree is done."""

    def start(self, observations: Any, /) -> list[Point]:
        """A root for each observation."""

    def extend(self, nodes: Sequence[Point], max_tokens: Any, stop: Stop, seeds: Any, /) -> Extension:
        """Draw 1 to max_tokens[i] tokens after nodes[i], up to the end or the token that completes a `stop` text."""


class Scorer(Protocol):
    """Higher is better. Optional attributes:

    threshold: the score from which a finished response counts as correct. Default 0.5.
    scores_steps: true if it is made to judge unfinished responses too.
    """

    uses_reference: bool

    def score(self, nodes: Sequence[Point], /) -> Any:
        """One number per node."""


class Confidence:
    """The model's own: the geometric mean of its tokens' probabilities."""

    uses_reference = False

    def score(self, nodes: Sequence[Point]) -> list[float]:
        return [math.exp(-node.surprisal) for node in nodes]


@dataclass(eq=False)
class Request:
    """One node to extend. The sampler sets `end`, and `stopped` if a stop text ended the branch."""

    node: Point
    max_tokens: int
    stop: Stop
    seed: int
    end: Point | None = None
    stopped: bool = False


class QueuedSampler:
    """A sampler that hands each branch back as it ends, so that no tree waits for another's longest."""

    @property
    def pending(self) -> int:
        """How many requests are not yet collected."""
        raise NotImplementedError

    @property
    def has_room(self) -> bool:
        """Whether one more tree would be put to use."""
        raise NotImplementedError

    def submit(self, request: Request) -> None:
        raise NotImplementedError

    def collect(self) -> list[Request]:
        """Work until at least one request has its `end`."""
        raise NotImplementedError

    def cancel(self) -> None:
        """Drop the pending requests."""
        raise NotImplementedError

    def require_idle(self) -> None:
        if self.pending:
            raise InputError("this sampler is in the middle of another search: finish that one first")

    def extend(self, nodes: Sequence[Point], max_tokens: Any, stop: Stop | str = (), seeds: Any = 0) -> Extension:
        """max_tokens: one per node, or one for all. seeds: one per node, or s, which gives node i s + i."""
        self.require_idle()
        seeds = seeds + np.arange(len(nodes)) if np.ndim(seeds) == 0 else seeds
        requests = [
            Request(node, room_after(node, int(most)), as_stop(stop), int(seed))
            for node, most, seed in zip(nodes, np.broadcast_to(max_tokens, len(nodes)), seeds, strict=True)
        ]
        try:
            for request in requests:
                self.submit(request)
            while self.pending:
                self.collect()
        finally:
            self.cancel()
        return Extension.of([request.end for request in requests if request.end])


class InRounds(QueuedSampler):
    """The queue in front of a plain `Sampler`: each round is one `extend` call."""

    ROWS = 1024

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._waiting: list[Request] = []

    @property
    def pending(self) -> int:
        return len(self._waiting)

    @property
    def has_room(self) -> bool:
        return self.pending < self.ROWS

    def submit(self, request: Request) -> None:
        self._waiting.append(request)

    def collect(self) -> list[Request]:
        stop = self._waiting[0].stop
        batch = [request for request in self._waiting if request.stop == stop]
        self._waiting = [request for request in self._waiting if request.stop != stop]
        limits, seeds = np.array([(request.max_tokens, request.seed) for request in batch], np.int64).T
        ends = self._sampler.extend([request.node for request in batch], limits, stop, seeds)[0]
        if len(ends) != len(batch) or not all(isinstance(end, Point) for end in ends):
            raise InputError("a sampler's extend must return Extension.of(ends), with one end for each node")
        for request, end in zip(batch, ends, strict=True):
            request.end = end
        return batch

    def cancel(self) -> None:
        self._waiting = []


def as_stop(stop: Any) -> Stop:
    texts = (stop,) if isinstance(stop, str) else stop
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) and text for text in texts):
        raise InputError(f"stop must be a text or a list of texts, none of them empty, not {stop!r}")
    return tuple(texts)


def room_after(node: Point, max_tokens: int | None) -> int:
    """The most tokens that a fork at `node` may draw."""
    if not isinstance(node, Point) or not 0 <= node.offset <= len(node.sequence.tokens):
        raise InputError("a fork needs a Point(sequence, offset), with the offset inside the sequence")
    if node.ended:
        raise InputError("a response that has ended cannot be extended: fork at an earlier point")
    if max_tokens is not None and max_tokens < 1:
        raise InputError(f"max_tokens must be at least 1, not {max_tokens}")
    room = node.prompt.limit - node.depth
    return room if max_tokens is None else min(room, max_tokens)


def release(sampler: Any, prompt: Prompt) -> None:
    if hasattr(sampler, "release"):
        sampler.release(prompt)

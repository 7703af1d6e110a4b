"""The read-only view of a tree of sequences: branches, cut at their forks."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lightsearch.jit import Array
from lightsearch.mcts.sequences.points import Branch, Point
from lightsearch.mcts.view import View


@dataclass(eq=False, repr=False)
class Segment(View):
    """A run of tokens between two forks, as a node and the edge into it.

    state: the point at its end.
    visits: the leaves below that have a score.
    value: their mean score; 0 if there are none.
    raw_value: the score of `state`, or NaN if nobody asked for it.
    chosen: at the root, the leaf that the search chose.
    """

    index: int
    state: Point
    parent: Segment | None
    raw_value: float
    _first: int  # offset in its branch
    decode: Callable[[Array], str] | None
    children: list[Segment] = field(default_factory=list)
    visits: int = 0
    value: float = 0.0
    chosen: Segment | None = None
    chance = proven = False

    @property
    def action(self) -> Array | None:
        """[N] its token ids; None at the root."""
        return self.state.sequence.tokens[self._first : self.state.offset] if self.parent else None

    @property
    def log_probabilities(self) -> Array:
        return self.state.sequence.log_probabilities[self._first : self.state.offset]

    @property
    def text(self) -> str | None:
        """None where the sampler has no `decode`."""
        return self.decode(self.state.sequence.tokens[self._first : self.state.offset]) if self.decode else None

    @property
    def prior(self) -> float:
        return math.exp(self.log_probabilities.sum())

    @property
    def priors(self) -> Array:
        """Of the children."""
        return np.array([child.prior for child in self.children])

    @property
    def reward(self) -> float:
        return self.value if self.state.ended else 0.0

    @property
    def discount(self) -> float:
        return 0.0 if self.state.ended else 1.0

    def with_choice(self, action: Any) -> Segment:
        """Return this root with the child whose token ids are `action` as its choice."""
        children = (child for child in self.children if np.array_equal(np.asarray(child.action), action))
        return replace(self, chosen=next(children, None))


def cut_at_forks(root: Point, ends: list[Point], scores: Mapping[Point, float], decode: Any = None) -> Segment:
    """The root segment. ends: of every branch, parents first. scores: a leaf without one counts in no mean."""
    forks: dict[Branch, set[int]] = defaultdict(set)
    for end in ends:
        assert end.sequence.parent is not None
        forks[end.sequence.parent.sequence].add(end.sequence.parent.offset)
    segments = {root: Segment(0, root, None, scores.get(root, math.nan), 0, decode)}
    for end in ends:
        parent, first = segments[end.sequence.parent or root], 0
        for offset in sorted(forks[end.sequence] | {end.offset}):
            point = Point(end.sequence, offset)
            segments[point] = segment = Segment(
                len(segments), point, parent, scores.get(point, math.nan), first, decode
            )
            parent.children.append(segment)
            parent, first = segment, offset
    for segment in reversed(segments.values()):
        if segment.state.ended and segment.state in scores:
            segment.visits, segment.value = 1, segment.raw_value
        elif visits := sum(child.visits for child in segment.children):
            # As an offset from one child's value, so that equal scores have exactly that mean, and no advantage.
            base = next(child.value for child in segment.children if child.visits)
            segment.visits = visits
            segment.value = base + sum(child.visits * (child.value - base) for child in segment.children) / visits
    return segments[root]


def tree_advantages(root: Segment) -> dict[Segment, float]:
    """TreeRL's process reward for every segment with a leaf: global plus local advantage, over the root of n."""
    advantages: dict[Segment, float] = {}
    for segment in root.walk():
        parent = segment.parent
        if parent is None or not segment.visits:
            continue
        if parent in advantages and parent.visits == segment.visits and _forks_to_unscored_leaf(parent):
            advantages[segment] = advantages[parent]  # without that leaf, the two would be one segment
        else:
            advantages[segment] = (2 * segment.value - root.value - parent.value) / math.sqrt(segment.visits)
    return advantages


def _forks_to_unscored_leaf(segment: Segment) -> bool:
    return any(each.state.ended for child in segment.children if not child.visits for each in child.walk())

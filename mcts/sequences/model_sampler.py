"""The adapter that lets policies over sequences search a puzzle."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lightsearch.errors import InputError, NotFiniteError, require_between, require_whole
from lightsearch.jit import Array
from lightsearch.mcts.model import checked, unpack
from lightsearch.mcts.pool import Pool, first_tensor_pool, make_pool
from lightsearch.mcts.search import start_model, without_gradients
from lightsearch.mcts.sequences.points import Point, Prompt
from lightsearch.mcts.sequences.sampler import Extension, Stop


@dataclass(eq=False)
class _State:
    pool: Pool
    row: int
    log_priors: Array  # [A]
    value: float
    gained: float  # the discounted rewards so far
    scale: float  # the product of the discounts so far
    ended: bool
    children: dict[int, _State] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Puzzle(Prompt):
    """A prompt that carries the states below it, so that they go when its tree does."""

    state: Any = field(default=None, repr=False)


def _state_at(point: Point) -> _State:
    state = point.prompt.state  # type: ignore[attr-defined]
    for action in point.tokens.tolist():
        state = state.children[action]
    return state


class ModelSampler:
    """A single-player, deterministic `Model` as a `Sampler` of its own priors, whose tokens are its actions.

    It is its own `Scorer`: the rewards so far, plus the model's value of an unfinished state.

    max_steps: the longest plan.
    threshold: the return from which a finished plan counts as a solution. Default: anything above 0.
    """

    uses_reference, scores_steps = False, True

    def __init__(self, model: Any, max_steps: int = 64, threshold: float = sys.float_info.min) -> None:
        require_whole("max_steps", max_steps, 1)
        require_between("threshold", threshold, -1e30)
        self.model, self.max_steps, self.threshold = model, max_steps, threshold

    def _states(self, state: Any, prediction: Any, parents: list[_State] | None) -> list[_State]:
        rows, width = np.shape(prediction.logits)
        logits, value, legal, reward, discount, chance = unpack(prediction, rows, width)
        reward, discount = reward if len(reward) else np.zeros(1), discount if len(discount) else np.ones(1)
        if chance.any() or (discount < 0).any() or prediction.actions is not None:
            raise InputError("sequences need a model with one player, no chance, and no sampled `actions`")
        logits = np.where(legal if prediction.legal is not None else True, logits.astype(np.float64), -np.inf)
        stuck = (logits == -np.inf).all(1)
        if parents is None and stuck.any():
            raise InputError("a root has no legal move: search takes unfinished positions only")
        if not (logits < np.inf).all():
            raise NotFiniteError("the model gave NaN or infinite logits")
        logits[stuck] = 0
        logits -= np.logaddexp.reduce(logits, 1, keepdims=True)
        gained, scale = np.zeros(rows), np.ones(rows)
        if parents is not None:
            gained, scale = np.array([(parent.gained, parent.scale) for parent in parents]).T
            gained, scale = gained + scale * reward, scale * discount
            stuck |= discount == 0
        (pool := make_pool(state, rows)).write(0, rows, state)
        return [_State(pool, row, logits[row], value[row], gained[row], scale[row], stuck[row]) for row in range(rows)]

    def _step(self, edges: list[tuple[_State, int]]) -> None:
        parents, actions = [parent for parent, _ in edges], np.array([action for _, action in edges])
        rows = [parent.pool.read(np.array([parent.row])) for parent in parents]
        pool = make_pool(rows[0], len(rows))
        for index, row in enumerate(rows):
            pool.write(index, 1, row)
        tensors = first_tensor_pool(pool)
        output = self.model.step(pool.read(np.arange(len(rows))), tensors.to_tensor(actions) if tensors else actions)
        for (parent, action), child in zip(edges, self._states(*checked(output, "step"), parents), strict=True):
            parent.children[action] = child

    def start(self, observations: Any) -> list[Point]:
        with without_gradients():
            states = self._states(*start_model(self.model, observations, 0), None)
        return [Point.root(_Puzzle(row, self.max_steps, state=state)) for row, state in enumerate(states)]

    def extend(self, nodes: Sequence[Point], max_tokens: Any, stop: Stop, seeds: Any) -> Extension:
        """`stop` is for text, and has no effect here."""
        states, limits = list(map(_state_at, nodes)), np.broadcast_to(max_tokens, len(nodes))
        generators = [np.random.default_rng(int(seed)) for seed in seeds]
        drawn: list[list[tuple[int, float]]] = [[] for _ in nodes]
        live = list(range(len(nodes)))
        while live:
            log_priors = np.stack([states[row].log_priors for row in live])
            noise = np.stack([generators[row].gumbel(size=log_priors.shape[1]) for row in live])
            edges = list(zip((states[row] for row in live), (log_priors + noise).argmax(1).tolist(), strict=True))
            if new := [(state, action) for state, action in dict.fromkeys(edges) if action not in state.children]:
                with without_gradients():
                    self._step(new)
            for row, (state, action) in zip(live, edges, strict=True):
                drawn[row].append((action, state.log_priors[action]))
                states[row] = state.children[action]
            live = [row for row in live if not states[row].ended and len(drawn[row]) < limits[row]]
        return Extension.of(
            [
                node.followed_by([action for action, _ in steps], [value for _, value in steps], bool(state.ended))
                for node, steps, state in zip(nodes, drawn, states, strict=True)
            ]
        )

    def score(self, nodes: Sequence[Point]) -> list[float]:
        return [state.gained + state.scale * state.value for state in map(_state_at, nodes)]

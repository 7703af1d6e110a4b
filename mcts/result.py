"""What a search returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.mcts.layout import Trees
from lightsearch.mcts.pool import Pool
from lightsearch.mcts.reuse import Subtrees
from lightsearch.mcts.view import Node


@dataclass(slots=True, eq=False)
class SearchResult:
    """The outcome at B roots, as numpy arrays. Values belong to the player to move at the root."""

    action: np.ndarray  # [B] the move to play; [B, ...] if the model labels its slots
    policy: np.ndarray  # [B, A] the improved policy, to train on
    value: np.ndarray  # [B] the root's mean value, or its exact one if proven
    q: np.ndarray = field(repr=False)  # [B, A] each visited action's value; see `mask_unvisited` for the others
    completed_q: np.ndarray = field(repr=False)  # [B, A] q, with the root's mixed value if unvisited and 0 if illegal
    visits: np.ndarray = field(repr=False)  # [B, A]
    proven: np.ndarray = field(repr=False)  # [B] whether `value` is the result of perfect play
    actions: np.ndarray | None = field(repr=False)  # [B, A, ...] the roots' slot labels, if any
    _trees: Trees = field(repr=False)
    _states: Pool = field(repr=False)
    _labels: Pool | None = field(repr=False)
    _model: Any = field(repr=False)
    _chosen_slots: np.ndarray = field(repr=False)  # [B] `action` as a slot, before labelling or decoding

    @property
    def state(self) -> Any:
        """A copy of the model's state at the B roots."""
        return self._states.read(np.arange(len(self.value)))

    def tree(self, root: int) -> Node:
        """A read-only view of one root's tree."""
        root = range(len(self.value))[root]
        chosen_slot = int(self._chosen_slots[root])
        return Node(self._trees, self._states, self._labels, self._model, root, _chosen_slot=chosen_slot)

    def advance(self, actions: Any) -> Subtrees:
        """The subtrees below actions [B], for the next search's `reuse`."""
        if self._labels is not None:
            raise InputError("subtrees cannot be reused where the model labels its slots with `actions`")
        return Subtrees(self._trees, self._states, np.zeros(len(self.value), np.int64), self._model).advance(actions)

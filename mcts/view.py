"""A read-only view of one tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightsearch.mcts.layout import NONE, Trees
from lightsearch.mcts.pool import Pool


def _field(name: str, doc: str) -> Any:
    return property(lambda node: node._trees.nodes[name][node._tree, node.index].item(), doc=doc)


class View:
    """What follows from the fields that the nodes of every policy's tree have."""

    chosen: Any = None  # at a root, the descendant that the search chose

    @property
    def q(self: Any) -> float:
        """The value of the move that leads here, for the player who made it."""
        return self.reward + self.discount * self.value

    @property
    def terminal(self: Any) -> bool:
        return self.discount == 0

    def walk(self: Any) -> Iterator[Any]:
        """This node and all below it, depth first."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack.extend(reversed(node.children))

    def principal_line(self) -> list[Any]:
        return [node.action for node in self.principal_nodes()]

    def principal_nodes(self: Any) -> list[Any]:
        """Return the path to `chosen`, continued along the proof or else along the most visited children."""
        line = []
        node = self.chosen
        while node is not None and node.index != self.index:
            line.append(node)
            node = node.parent
        line.reverse()
        node = line[-1] if line else self
        while node.children:
            node = node._select_principal_child()
            line.append(node)
        return line

    def _select_principal_child(self: Any) -> Any:
        return max(self.children, key=lambda child: (child.visits, child.q))

    def tellers(self) -> tuple[Any, Any]:
        """What draws a node, and what names the move into it, as far as the model can."""
        return None, None

    def html(self, render: Any = None, name: Any = None) -> str:
        """The explorer, as a page. render(node) gives text, a picture or None; name(node) the move's name."""
        from lightsearch.mcts.explorer.outline import outline
        from lightsearch.mcts.explorer.page import explorer, page

        usual = self.tellers()
        return page("Search tree", explorer(outline(self, render or usual[0], name or usual[1])))

    def _repr_html_(self) -> str:
        from lightsearch.mcts.explorer.page import in_frame

        return in_frame(self.html())

    def __repr__(self: Any) -> str:
        fields = f"visits={self.visits}, value={self.value:.3f}, prior={self.prior:.3f}"
        return f"{type(self).__name__}(action={self.action}, {fields})"


@dataclass(frozen=True, eq=False, repr=False)
class Node(View):
    """A node, and the edge into it. `index` counts the nodes in order of creation, from 0 at the root."""

    _trees: Trees
    _states: Pool
    _labels: Pool | None
    _model: Any
    _tree: int
    index: int = 0
    _chosen_slot: int = NONE  # of the action that the search chose at the root

    visits = _field("visits", "Simulations through this node, its own evaluation included.")
    value = _field("value", "The mean backed-up value for the player to move here; exact if proven.")
    raw_value = _field("raw_value", "The model's own value.")
    prior = _field("prior", "The parent's probability for this move.")
    reward = _field("reward", "The reward of the move that leads here.")
    discount = _field("discount", "The signed discount of the move that leads here.")
    chance = _field("chance", "Whether chance moves next.")
    _settled = _field("proven", "")
    _proof_length = _field("plies", "")
    _slot = _field("action", "")
    _row = _field("row", "")
    _parent = _field("parent", "")
    _first_child = _field("first_child", "")
    _sibling = _field("sibling", "")

    def _at(self, index: int) -> Node:
        return Node(self._trees, self._states, self._labels, self._model, self._tree, index, self._chosen_slot)

    @property
    def chosen(self) -> Node | None:
        """At the root, the child for the search's action; None if that action was never visited."""
        if self.index:
            return None
        return next((child for child in self.children if child._slot == self._chosen_slot), None)

    def with_choice(self, action: Any) -> Node:
        """Return this root with `action` as its chosen move, for a policy that overrides the search's choice."""
        slots = (child._slot for child in self.children if np.array_equal(child.action, action))
        return replace(self, _chosen_slot=next(slots, len(self.priors)))  # no child has that slot

    def principal_nodes(self) -> list[Any]:
        """As `View.principal_nodes`, but empty if the search's action has no node."""
        if not self.index and self._chosen_slot != NONE and self.chosen is None:
            return []
        return super().principal_nodes()

    def _select_principal_child(self) -> Any:
        proven_children = [child for child in self.children if child.proven]
        if not self.proven or self.chance or not proven_children:
            return super()._select_principal_child()
        # Among equal values, the proof is the fastest win or the slowest loss.
        return max(proven_children, key=lambda child: (child.q, child._proof_length + 1 == self._proof_length))

    def tellers(self) -> tuple[Any, Any]:
        render, name = (getattr(self._model, method, None) for method in ("render", "move_name"))
        return render and (lambda node: render(node.state)), name and (
            lambda node: name(node.parent.state, node.action)
        )

    @property
    def proven(self) -> bool:
        return self._settled and bool(self._trees.settings["prove"][0])

    @property
    def parent(self) -> Node | None:
        return self._at(self._parent) if self.index else None

    @property
    def action(self) -> Any:
        """The move that leads here; None at the root."""
        if (parent := self.parent) is None:
            return None
        return self._labels.read(np.array([parent._row]))[0, self._slot] if self._labels else self._slot

    @property
    def priors(self) -> np.ndarray:
        """[A] this node's probability for each move, explored or not; 0 where illegal."""
        return np.abs(self._trees.priors[self._tree, self.index])

    @property
    def state(self) -> Any:
        """A copy of the model's state, as a batch of one."""
        return self._states.read(np.array([self._row]))

    @property
    def children(self) -> list[Node]:
        """The explored moves, in the order of their slots."""
        found, index = [], self._first_child
        while index != NONE:
            found.append(self._at(index))
            index = found[-1]._sibling
        return sorted(found, key=lambda child: child._slot)

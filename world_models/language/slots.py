"""Which slot of the key-value pool holds which token. Equal prefixes get the same slots, in any tree."""

from collections.abc import Iterable

import numpy as np

from lightsearch.jit import Array

_NONE = -1


class Slots:
    """A trie over token ids, whose nodes are the pool's slots."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._children: dict[tuple[int, int], int] = {}  # (parent's slot, token) -> slot
        self._keys: list[tuple[int, int]] = []  # by slot, up to the highest that was ever used
        self._free: list[int] = []

    @property
    def used(self) -> int:
        return len(self._children)

    def find(self, tokens: list[int]) -> list[int]:
        """The slots of the longest prefix that is stored."""
        path, slot = [], _NONE
        for token in tokens:
            if (slot := self._children.get((slot, token), _NONE)) == _NONE:
                break
            path.append(slot)
        return path

    def place(self, parent: int, token: int) -> tuple[int, bool]:
        """The slot for `token` after the slot `parent` (-1 at the start), and whether it is new."""
        if (slot := self._children.get(key := (parent, token))) is not None:
            return slot, False
        if self._free:
            self._keys[slot := self._free.pop()] = key
        else:
            slot = len(self._keys)
            self._keys.append(key)
        self._children[key] = slot
        return slot, True

    def keep_only(self, paths: Iterable[Array]) -> None:
        """Free every slot that is on none of these paths, each of which starts at a first token."""
        unwanted = np.ones(len(self._keys), bool)
        unwanted[self._free] = False
        for path in paths:
            unwanted[path] = False
        freed = np.flatnonzero(unwanted).tolist()
        for slot in freed:
            del self._children[self._keys[slot]]
        self._free += reversed(freed)

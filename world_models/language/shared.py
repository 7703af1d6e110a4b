"""Continuous batching over one cache, in which every branch reads its ancestors' keys and values."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsearch.jit import Array
from lightsearch.mcts import Prompt
from lightsearch.world_models.language.attention import Pool, Rows, Unshareable, along_paths, on_trial
from lightsearch.world_models.language.drawing import Draft, Drawer
from lightsearch.world_models.language.inference import agree, trial_tokens
from lightsearch.world_models.language.slots import Slots
from lightsearch.world_models.language.windows import find_windows

_PROMPT_ROWS = 512  # per forward call, beyond one row per branch
_MOST_SLOTS = 2**22
_ROOM_FOR_NEW_TREES = 0.6  # of the cache; the rest is for the trees under way to grow into


class _Path:
    """slots[:placed] hold the first of `tokens`."""

    def __init__(self, tokens: list[int], known: list[int], longest: int) -> None:
        self.tokens, self.slots, self.placed = tokens, np.empty(longest, np.int64), len(known)
        self.slots[: self.placed] = known

    @property
    def stored(self) -> Array:
        return self.slots[: self.placed]


class SharedCache:
    """Draws up to `batch` branches at a time, within `cache_bytes` of keys and values.

    It raises `Unshareable` for a network that cannot attend along paths.
    """

    def __init__(self, network: Any, batch: int, cache_bytes: int, in_place: bool = True) -> None:
        self._network, self._batch = network, batch
        self.computed = 0  # rows that have gone through the network
        windows = find_windows(network)
        self._pool, self._slots = Pool(16, windows, False), Slots(16)
        self._try_out()
        capacity = min(cache_bytes // sum(layer[:, 0].nbytes for layer in self._pool.layers), _MOST_SLOTS)
        self._pool, self._slots, self.computed = Pool(capacity, windows, in_place), Slots(capacity), 0
        self._finished = self._released = 0  # paths since the last sweep, and those of them that no tree needs
        self._running: dict[Draft, _Path] = {}
        self._trees: dict[Prompt, list[Array]] = defaultdict(list)  # their finished paths; the latest used comes last

    def _try_out(self) -> None:
        """A small tree must get the logits of separate passes."""
        network, ids = self._network, trial_tokens(self._network)
        sequences = [ids[:5], ids[:2] + ids[5:]]
        with on_trial(), torch.inference_mode():
            expected = network(torch.tensor(sequences, device=network.device)).logits[:, -1]
            found = self.logits([_Path(tokens, [], len(tokens)) for tokens in sequences])
        if not self._pool.layers or not agree(found, expected, network.dtype):
            raise Unshareable

    @property
    def longest(self) -> int:
        """The longest sequence that fits."""
        return self._slots.capacity

    @property
    def running(self) -> int:
        return len(self._running)

    def _promised(self) -> int:
        return self._slots.used + sum(len(path.slots) - path.placed for path in self._running.values())

    @property
    def has_room(self) -> bool:
        return self._promised() < _ROOM_FOR_NEW_TREES * self._slots.capacity

    def _sweep(self) -> None:
        self._finished, self._released = sum(map(len, self._trees.values())), 0
        finished = (path for paths in self._trees.values() for path in paths)
        self._slots.keep_only([*finished, *(path.stored for path in self._running.values())])

    def release(self, prompt: Prompt) -> None:
        """A sweep passes over all that stays, so it waits until the released paths are a fair share of that."""
        self._released += len(self._trees.pop(prompt, ()))
        if self._released and 4 * self._released >= self._finished - self._released + self.running:
            self._sweep()

    def cancel(self) -> None:
        """An interrupted call may have left slots unwritten, so nothing is kept."""
        if self._running:
            self.clear()

    def clear(self) -> None:
        self._running.clear()
        self._trees.clear()
        self._finished = self._released = 0
        self._slots = Slots(self._slots.capacity)

    def admit(self, drafts: list[Draft]) -> int:
        """Start as many of the first drafts as are sure to fit, and count them."""
        promised, before = self._promised(), self.running
        for draft in drafts[: self._batch - before]:
            known = self._slots.find(draft.tokens)
            while promised + draft.longest - len(known) > self._slots.capacity:
                if self._running and not self._released:
                    return self.running - before
                own = draft.request.node.prompt  # a tree that is dropped computes its prefixes again
                if not self._released:
                    self._trees.pop(next((prompt for prompt in self._trees if prompt is not own), own), None)
                self._sweep()
                promised, known = self._promised(), self._slots.find(draft.tokens)
            self._running[draft] = _Path(draft.tokens, known, draft.longest)
            promised += draft.longest - len(known)
        return self.running - before

    def logits(self, paths: list[_Path]) -> Tensor:
        """Store what the paths still lack, or a part of it, and give logits [R, V] after those that are whole."""
        rows: list[tuple[int, int, int]] = []  # token, depth, where its path starts among the slots
        row_of: dict[int, int] = {}
        wanted, first, spare = [], 0, _PROMPT_ROWS
        for path in paths:
            last = len(path.tokens) - 1
            path.placed = min(path.placed, last)  # a fork feeds its last token again, as logits are not kept
            slot = int(path.slots[path.placed - 1]) if path.placed else -1
            while (depth := path.placed) == last or (depth < last and spare > 0):
                slot, new = self._slots.place(slot, path.tokens[depth])
                path.slots[depth], path.placed = slot, depth + 1
                if new or (depth == last and slot not in row_of):
                    row_of[slot] = len(rows)
                    rows.append((path.tokens[depth], depth, first))
                    spare -= depth < last
            wanted += [row_of[slot]] if path.placed > last else []
            first += path.placed
        tokens, depths, firsts = np.ascontiguousarray(np.array(rows).T)
        self.computed += len(rows)
        self._pool.begin(Rows(np.concatenate([path.stored for path in paths]), firsts, depths))
        kept, copies = np.unique(np.array(wanted or [0]), return_inverse=True)
        ids, positions, keep = (torch.from_numpy(each).to(self._network.device) for each in (tokens, depths, kept))
        with torch.inference_mode(), along_paths(self._network):
            options = {"use_cache": False, "logits_to_keep": keep, "paths": self._pool}
            output = self._network(ids[None], position_ids=positions[None], **options)
        logits = output.logits[0] if output.logits.shape[1] == len(kept) else output.logits[0, keep]
        return logits if kept.tolist() == wanted else logits[copies[: len(wanted)].tolist()]

    def advance(self, draw: Drawer) -> list[Draft]:
        """One forward call. The branches that end leave the batch."""
        logits = self.logits(list(self._running.values()))
        drafts = [draft for draft, path in self._running.items() if path.placed == len(path.tokens)]
        draw(drafts, logits)
        done = [draft for draft in drafts if draft.done]
        self._finished += len(done)
        for draft in done:
            prompt = draft.request.node.prompt
            self._trees[prompt] = paths = self._trees.pop(prompt, [])
            paths.append(self._running.pop(draft).stored.astype(np.int32))
        return done

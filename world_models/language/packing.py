"""Lay paths out for training so that each shared token appears once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightsearch.jit import Array


class WeightedPath(NamedTuple):
    """tokens: a prompt and its response. weights: [W, N] for the last N of them, which are the ones to predict."""

    tokens: Array
    weights: Array


@dataclass
class Pack:
    """One forward call's T tokens, depth first, and the M distinct predictions that its paths ask for.

    paths: for each, its tokens' places among the T. The last token of a path predicts nothing, and has none.
    owners: [T] the first path that each token is on.
    sources, targets: [M] the place whose logits predict a token, and that token.
    weights: [W, M] summed over the paths through each prediction.
    """

    tokens: Array
    depths: Array
    paths: list[Array]
    owners: Array
    sources: Array
    targets: Array
    weights: Array


def _common_length(one: Array, other: Array) -> int:
    shorter = min(len(one), len(other))
    differences = np.flatnonzero(one[:shorter] != other[:shorter])
    return int(differences[0]) if len(differences) else shorter


def _pack(paths: Sequence[WeightedPath], shared: Sequence[int]) -> Pack:
    places: list[Array] = []
    fresh, sources, targets, count = [], [], [], 0
    for owner, (path, common) in enumerate(zip(paths, shared, strict=True)):
        new = np.arange(common, len(path.tokens) - 1)
        places.append(np.concatenate([places[-1][:common] if common else new[:0], count + new - common]))
        fresh.append(np.stack([path.tokens[new], new, np.full_like(new, owner)]))
        sources.append(places[-1][-path.weights.shape[1] :])
        targets.append(path.tokens[-path.weights.shape[1] :])
        count += len(new)
    keys, which = np.unique(np.concatenate(sources) << 32 | np.concatenate(targets), return_inverse=True)
    weights = np.stack([np.bincount(which, row) for row in np.concatenate([path.weights for path in paths], 1)])
    tokens, depths, owners = np.concatenate(fresh, 1)
    return Pack(tokens, depths, places, owners, keys >> 32, keys & (2**32 - 1), weights.astype(np.float32))


def packs(paths: Sequence[WeightedPath], most_tokens: int, share: bool = True) -> Iterator[Pack]:
    """Packs of up to `most_tokens`, or of one longer path. Where a tree is split, its stem is in both parts.

    share: if false, each path stands alone, beside others of about its length, and padding counts.
    """
    order = sorted(paths, key=lambda path: path.tokens.astype(">u4").tobytes() if share else -len(path.tokens))
    members: list[WeightedPath] = []
    shared: list[int] = []
    size = 0
    for path in order:
        common = _common_length(members[-1].tokens[:-1], path.tokens[:-1]) if share and members else 0
        cost = len((path if share or not members else members[0]).tokens) - 1 - common
        if members and size + cost > most_tokens:
            yield _pack(members, shared)
            members, shared, size, common, cost = [], [], 0, 0, len(path.tokens) - 1
        members.append(path)
        shared.append(common)
        size += cost
    if members:
        yield _pack(members, shared)

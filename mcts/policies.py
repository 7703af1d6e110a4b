"""The search policies: small frozen objects that set the one search loop's rule."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Protocol

import numpy as np

from lightsearch.errors import InputError, as_range, require_between, require_whole, unknown
from lightsearch.mcts import layout
from lightsearch.mcts.model import Model
from lightsearch.mcts.result import SearchResult
from lightsearch.mcts.reuse import Subtrees
from lightsearch.mcts.search import search

type Range = tuple[float, float]

_MAX_BOUND = 1e38  # so that high - low is finite in float32
_WIDEST_RANGE = 3  # in resolutions, so that one disastrous move does not make all the others look alike


def _parse_range(name: str, bounds: Any) -> Range:
    low, high = as_range(name, bounds)
    if max(-low, high) > _MAX_BOUND:
        raise InputError(f"{name} must lie within -{_MAX_BOUND:g} and {_MAX_BOUND:g}, not {bounds!r}")
    return low, high


class SearchPolicy(Protocol):
    """What agents and trainers ask of a search."""

    @property
    def simulations(self) -> int: ...

    def search(
        self, model: Model, observations: Any, *, seed: Any, simulations: Any = None, reuse: Any = None
    ) -> SearchResult: ...


@dataclass(frozen=True)
class TreePolicy:
    """What PUCT and Gumbel share.

    simulations: per root, unless `search` is given its own.
    max_depth: edges from the root, past which no node is grown.
    prove: settle wins, draws and losses, where the model is exact.
    """

    simulations: int = 50
    max_depth: int | None = None
    prove: bool = True

    def __post_init__(self) -> None:
        require_whole("simulations", self.simulations, 0, layout.MAX_SIMULATIONS)
        if self.max_depth is not None:
            require_whole("max_depth", self.max_depth, 1)

    def _rule(self, value_range: Range | None, compiled: bool) -> tuple[dict[str, Any], int]:
        """This rule's fields of `layout.SETTINGS`, and the number of root candidates that it tracks."""
        raise NotImplementedError

    def search(
        self,
        model: Model,
        observations: Any,
        *,
        seed: Any,
        simulations: Any = None,
        reuse: Subtrees | None = None,
    ) -> SearchResult:
        """Search from B observations.

        seed: one per root, or a single s, which gives root i the seed s + i * 2**32.
        simulations: one per root, or one for all. They come on top of those in a reused subtree.
        reuse: `result.advance(actions)` of the search before.
        """
        value_range = getattr(model, "value_range", None)
        exact, compiled = bool(getattr(model, "exact", False)), bool(getattr(model, "compiled_step", None))
        value_range = None if value_range is None else tuple(value_range)
        settings, candidates = _settings(self, exact, compiled, value_range, getattr(model, "value_resolution", None))
        simulations = self.simulations if simulations is None else simulations
        return search(settings, candidates, model, observations, seed, simulations, reuse)


@lru_cache(maxsize=64)
def _settings(
    policy: TreePolicy, exact: bool, compiled: bool, value_range: Range | None, resolution: float | None
) -> tuple[np.ndarray, int]:
    value_range = None if value_range is None else _parse_range("the model's value_range", value_range)
    fields, candidates = policy._rule(value_range, compiled)
    prove = policy.prove and exact
    worst, best = value_range if prove and value_range else (-math.inf, math.inf)
    fields.update(max_depth=policy.max_depth or 2**31 - 1, prove=prove, worst=worst, best=best)
    fields.update(narrowest=1e-8, widest=math.inf)
    if resolution is not None:
        require_between("the model's value_resolution", resolution, 1e-30, 1e37)
        fields.update(narrowest=resolution, widest=_WIDEST_RANGE * resolution)
    settings = np.zeros(1, layout.SETTINGS)
    for name, value in fields.items():
        settings[name] = value
    return settings, candidates


@dataclass(frozen=True, kw_only=True)
class PUCT(TreePolicy):
    """AlphaZero's and MuZero's rule. The policy is the share of visits.

    c1, c2: MuZero's exploration constants, for Q scaled to [0, 1].
    bounds: what scales Q: (low, high), the extremes in the "tree", or those of a node and its children
        ("siblings", as in mctx). Default: the model's `value_range`, or else "siblings".
    unvisited: an untried move's Q: the "lowest" bound, or the "parent"'s value less `unvisited_penalty` times
        the root of the prior mass tried (KataGo's rule). Default: "parent" with fixed bounds, else "lowest".
    noise: the share of Dirichlet noise in the root's prior; AlphaZero's self-play has 0.25.
    noise_alpha: its concentration. Default: KataGo's 10.83 divided by the number of legal moves.
    temperature: for sampling the action from the visits; 0 plays the most visited.
    leaves: per root and model call. Default: one more for every 6 visits to the root, up to 8; with a
        compiled step, where calls cost nothing, 1.
    virtual_loss: a leaf that awaits the model counts as a visit, and as this many losses.
    """

    c1: float = 1.25
    c2: float = 19652.0
    bounds: Range | Literal["siblings", "tree"] | None = None
    unvisited: Literal["lowest", "parent"] | None = None
    unvisited_penalty: float = 0.1  # KataGo's 0.2, on a scale half as wide
    noise: float = 0.0
    noise_alpha: float | None = None
    temperature: float = 0.0
    leaves: int | None = None
    virtual_loss: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.leaves is not None:
            require_whole("leaves", self.leaves, 1)
        require_between("virtual_loss", self.virtual_loss, 0)
        require_between("c1", self.c1, 0)
        require_between("c2", self.c2, 1)
        require_between("unvisited_penalty", self.unvisited_penalty, -1e6, 1e6)
        require_between("noise", self.noise, 0, 1)
        require_between("temperature", self.temperature, 0)
        if self.noise_alpha is not None:
            require_between("noise_alpha", self.noise_alpha, 1e-6)
        if self.unvisited not in (None, "lowest", "parent"):
            raise unknown("value of unvisited", self.unvisited, ["lowest", "parent"])
        if not isinstance(self.bounds, str | None):
            object.__setattr__(self, "bounds", _parse_range("bounds", self.bounds))
        elif self.bounds not in (None, "siblings", "tree"):
            raise unknown("value of bounds", self.bounds, ["siblings", "tree"])

    def _rule(self, value_range: Range | None, compiled: bool) -> tuple[dict[str, Any], int]:
        bounds = self.bounds or value_range or "siblings"
        shared = ("c1", "c2", "unvisited_penalty", "noise", "temperature", "virtual_loss")
        fields = {name: getattr(self, name) for name in shared}
        fields.update(rule=layout.PUCT_RULE, noise_alpha=self.noise_alpha or 0)
        fields.update(leaves=self.leaves or (1 if compiled else 8), visits_per_leaf=0 if self.leaves else 6)
        if isinstance(bounds, tuple):
            fields.update(bounds=layout.FIXED_BOUNDS, low=bounds[0], high=bounds[1])
        else:
            fields.update(bounds=layout.TREE_BOUNDS if bounds == "tree" else layout.SIBLING_BOUNDS)
        from_parent = self.unvisited == "parent" if self.unvisited else isinstance(bounds, tuple)
        return fields | {"unvisited_from_parent": from_parent}, 0


@dataclass(frozen=True, kw_only=True)
class Gumbel(TreePolicy):
    """Gumbel MuZero's rule, which improves the policy even with few simulations.

    considered: how many root moves enter sequential halving.
    c_visit, c_scale: Q adds (c_visit + most visits) * c_scale * Q to a move's logit.
    rescale: first stretch each node's Q to [0, 1]. With "range", a model's `value_range` is mapped to [-1, 1]
        instead, if it has one.
    noise: the scale of the Gumbel noise on the root's logits; self-play has 1.
    whole_rounds: evaluate a halving round in one model call. If false, one leaf per call, as in mctx.
    """

    considered: int = 16
    c_visit: float = 50.0
    c_scale: float = 0.1
    rescale: bool | Literal["range"] = True
    noise: float = 0.0
    whole_rounds: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("considered", self.considered, 1)
        if self.rescale not in (True, False, "range"):
            raise InputError(f"rescale must be true, false or 'range', not {self.rescale!r}")
        for name in ("c_visit", "c_scale", "noise"):
            require_between(name, getattr(self, name), 0, 1e6)

    def _rule(self, value_range: Range | None, compiled: bool) -> tuple[dict[str, Any], int]:
        fields = {name: getattr(self, name) for name in ("c_visit", "c_scale", "noise")}
        if self.rescale == "range" and value_range:
            fields["c_scale"] *= 2 / (value_range[1] - value_range[0])
        else:
            fields["rescale"] = bool(self.rescale)
        fields.update(rule=layout.GUMBEL_RULE, leaves=self.considered if self.whole_rounds else 1)
        return fields, self.considered

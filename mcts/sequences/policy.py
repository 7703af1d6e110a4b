"""What all policies over sequences share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from lightsearch.errors import InputError, require_whole
from lightsearch.mcts.sequences.forest import Forest
from lightsearch.mcts.sequences.result import SequenceResult
from lightsearch.mcts.sequences.sampler import Scorer
from lightsearch.mcts.sequences.tree import Tree, in_order

MOST_FORKS = 2**16


@dataclass(frozen=True, kw_only=True)
class SequencePolicy:
    """Subclass it and write `grow`, which makes one pass.

    tokens: the budget of generated tokens per root. Passes repeat until it is spent. Without one, there is one pass.
    """

    tokens: int | None = None
    wants_reference: ClassVar[bool] = False  # whether `reason` guides it by the verifier, unless told otherwise

    def __post_init__(self) -> None:
        if self.tokens is not None:
            require_whole("tokens", self.tokens, 0)

    def _require_counts(self, *names: str, lowest: int = 1) -> None:
        for name in names:
            require_whole(name, getattr(self, name), lowest, MOST_FORKS)

    @property
    def simulations(self) -> int | None:
        """A simulation is one step of the model: here, a token."""
        return self.tokens

    async def grow(self, tree: Tree) -> Any:
        """Choose where to fork, and `await tree.extend(points)`."""
        raise InputError(f"{type(self).__name__} needs a method `async def grow(self, tree)`")

    def stream(self, forest: Forest, observations: Any, *, seed: Any, tokens: Any = None) -> Iterator[Tree]:
        """Each observation's tree, as it finishes."""
        return forest.grow(self.grow, forest.plant(observations, seed, self.tokens if tokens is None else tokens))

    def search(
        self,
        model: Any,
        observations: Any,
        *,
        seed: Any,
        simulations: Any = None,
        reuse: Any = None,
        scorer: Scorer | None = None,
    ) -> SequenceResult:
        """Search from B observations, with a `Sampler` or a single-player `Model`.

        seed: one per root, or a single s, which gives root i the seed s + i * 2**32.
        simulations: the token budget, one per root or one for all, in place of `tokens`.
        """
        if reuse is not None:
            raise InputError("a search over sequences reuses no subtree")
        forest = Forest(model, scorer)
        trees = in_order(self.stream(forest, observations, seed=seed, tokens=simulations))
        return SequenceResult(trees, forest.sampler, forest.scorer.uses_reference)

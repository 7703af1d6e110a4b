"""Loss terms of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from lightsearch.errors import InputError, describe


@dataclass
class Unroll:
    """One batch's pass through the network: N samples, followed for K steps. With the real rules, K is 0.

    batch: "policy" [K + 1, N, A] and "value" [K + 1, N], the targets; "has_state" [K + 1, N], 0 past an episode's
        end; "weight" [N]. A learned model's also has "action", "reward", "turn" and "has_step" [K, N], and
        each part of the observations as stored [N, frames + K, ...].
    """

    network: nn.Module
    batch: dict[str, Tensor]
    logits: Tensor  # [K + 1, N, A]
    value: Tensor  # [K + 1, N]
    states: Tensor | None = None  # [K + 1, N, ...] the encoded state, then the predicted ones

    def mean(self, losses: Tensor, mask: str = "has_state") -> Tensor:
        """The weighted sum of losses [K + 1, N], or [K, N] for the predicted states, over K * N, as in MuZero."""
        if losses.shape not in (self.value.shape, self.value[1:].shape):
            raise ValueError(
                f"mean() takes losses of shape {list(self.value.shape)}, or one step fewer, not {list(losses.shape)}"
            )
        weights = self.batch[mask][-len(losses) :] * self.batch["weight"]
        return (losses * weights).sum() / (weights.shape[1] * max(len(self.logits) - 1, 1))


class Terms(nn.ModuleDict):
    """Functions or modules from an `Unroll` to a scalar. A module's parameters are trained and saved too."""

    def __init__(self, terms: dict[str, Callable[[Unroll], Tensor]]) -> None:
        super().__init__({f"term_{name}": term for name, term in terms.items() if isinstance(term, nn.Module)})
        self._terms = terms

    def forward(self, losses: dict[str, Tensor], unroll: Unroll) -> dict[str, Tensor]:
        """`losses` and these. A term with the name of a built-in one replaces it."""
        if self._terms and unroll.states is not None:
            unroll.states = unroll.states.float()
        for name, term in self._terms.items():
            try:
                losses[name] = loss = term(unroll)
            except Exception as error:  # whatever the user's code raises
                raise InputError(describe(error, f"losses.{name}")) from error
            if not isinstance(loss, Tensor) or loss.ndim:
                raise InputError(f"losses.{name} must return a scalar tensor, such as unroll.mean(...)")
        return losses

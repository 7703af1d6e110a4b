"""A number of any size, predicted as a distribution over bins."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightsearch.errors import NotFiniteError

_SPACING = 0.25  # bin i lies at unit * sinh(i * _SPACING): evenly near 0, and 28% apart far from it
_MOST_BINS = 96  # on either side of 0, which spans 10 orders of magnitude
_HANDICAP = 6.0  # on the logits of bins that join later, so that they leave predictions as they were


class Support(nn.Module):
    """The last layer for a value or a reward. Its bins grow to `cover` the targets, so none is clipped.

    A target is shared between its two neighbours in proportion, and a prediction is the plain expectation. MuZero
    does both after a square root, which undervalues every gamble.
    """

    extent: Tensor  # the unit's power of 2; the bins on either side at first; those now
    bins: Tensor
    handicaps: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2 * _MOST_BINS + 1, features))
        self.bias = nn.Parameter(torch.zeros(2 * _MOST_BINS + 1))
        self.register_buffer("extent", torch.zeros(3, dtype=torch.int64))
        self.register_buffer("bins", None, persistent=False)
        self.register_buffer("handicaps", None, persistent=False)
        self._extent: list[int] = []
        self._lay_out()

    def _lay_out(self) -> None:
        if (extent := self.extent.tolist()) != self._extent:
            power, first, side = self._extent = extent
            places = torch.arange(-side, side + 1, dtype=torch.float64)
            bins = (2.0**power * (places * _SPACING).sinh()).float()
            self.bins, self._reach = bins.to(self.extent.device), bins[-1].item()
            self.handicaps = (_HANDICAP * (places.abs() > first)).to(self.bins)
            self._rows = slice(_MOST_BINS - side, _MOST_BINS + side + 1)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._lay_out()

    @torch.no_grad()
    def cover(self, targets: Tensor) -> None:
        """Add bins until they reach past all `targets`. The first ones that are not 0 set the unit."""
        sizes, (power, first, side) = targets.abs(), self._extent
        if (largest := sizes.max().item()) <= self._reach:
            return
        if not largest < 1e37:
            raise NotFiniteError(f"a reward or return to learn is {largest}")
        if not side or largest >= 2.0**power * math.sinh(_MOST_BINS * _SPACING):  # all that came before is as 0
            power, first = round(math.log2(sizes.double().sum() / sizes.count_nonzero())) - 2, 0
            self.weight.zero_()
            self.bias.zero_()
        side = min(int(math.asinh(largest / 2.0**power) / _SPACING) + 1, _MOST_BINS)
        self.extent.copy_(torch.tensor([power, first or side, side]))
        self._lay_out()

    def forward(self, features: Tensor) -> Tensor:
        """[..., bins] float32 logits."""
        return functional.linear(features, self.weight[self._rows], self.bias[self._rows] - self.handicaps).float()

    def decode(self, logits: Tensor) -> Tensor:
        return (logits.softmax(-1) * self.bins).sum(-1)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """[...] the cross-entropy against targets [...] that are covered."""
        if len(self.bins) == 1:
            return logits[..., 0] * 0
        upper = torch.bucketize(targets, self.bins).clamp_(1, len(self.bins) - 1)
        pair = torch.stack([upper - 1, upper], -1)
        low, high = self.bins[pair].unbind(-1)
        lower_term, upper_term = logits.log_softmax(-1).gather(-1, pair).unbind(-1)
        return -torch.lerp(lower_term, upper_term, (targets - low) / (high - low))

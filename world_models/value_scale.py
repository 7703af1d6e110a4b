"""Between a game's returns and the numbers that a network predicts."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lightsearch.devices.arrays import upload

_PACE = 0.002  # per update, slow enough for the network to keep up


def add_value_statistics(network: nn.Module) -> None:
    """Let the targets' running mean and deviation, and the number of batches seen, travel with the weights."""
    network.register_buffer("value_statistics", torch.tensor([0.0, 1.0, 0.0]))


@dataclass(frozen=True)
class ValueScale:
    """A known range of returns maps onto [-1, 1]. Without one, a network predicts deviations from their mean."""

    bounds: tuple[float, float] | None

    def _centre_and_unit(self, network: nn.Module) -> Any:
        if self.bounds is None:
            return getattr(network, "value_statistics", (0.0, 1.0))[:2]
        return (self.bounds[1] + self.bounds[0]) / 2, (self.bounds[1] - self.bounds[0]) / 2

    def observe(self, network: Any, values: Tensor) -> None:
        """Take in a batch of targets on the host."""
        if self.bounds is None:
            mean, deviation, batches = network.value_statistics
            share = (1 / batches.add_(1)).clamp_(min=_PACE)
            own = torch.stack(torch.std_mean(values.double(), correction=0)).float()
            own_deviation, own_mean = upload(own, mean.device)
            spread = own_deviation.hypot(own_mean - mean.lerp_(own_mean, share))
            deviation.lerp_(spread, share).clamp_(min=spread / 3 + 1e-30)  # a first rare reward must not dwarf it

    def encode(self, network: nn.Module, values: Tensor) -> Tensor:
        centre, unit = self._centre_and_unit(network)
        return (values - centre) / unit

    def decode(self, network: nn.Module, outputs: Tensor) -> Tensor:
        centre, unit = self._centre_and_unit(network)
        return (outputs.clamp(-1, 1) if self.bounds else outputs).mul(unit).add_(centre)

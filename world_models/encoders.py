"""Encoders: standardised observations to one vector each."""

import math

import torch
from torch import Tensor, nn

from lightsearch.world_models.inputs import Parts
from lightsearch.world_models.networks import channels_last

_GRID = 16  # a picture is cut into about so many patches a side


def _cosines(cells: int, count: int) -> Tensor:
    """[count, cells] the lowest frequencies of the cosine transform."""
    return (math.pi * torch.arange(min(count, cells))[:, None] * (torch.arange(cells) + 0.5) / cells).cos()


class ImageEncoder(nn.Module):
    """[B, C, H, W] to [B, width]. A picture is cut into overlapping patches; a board keeps its cells.

    Each feature's map is then summed under smooth weights, not flattened. What is learned of a thing in one place
    so carries over to places nearby.
    """

    basis: Tensor

    def __init__(self, shape: tuple[int, ...], width: int, channels: int, frequencies: int) -> None:
        super().__init__()
        patch = max(round(min(shape[1:]) / _GRID), 1)
        self.stem = nn.Conv2d(shape[0], channels, patch + 2, patch, 1)
        self.mix = nn.Conv2d(channels, channels, 1 if patch > 1 else 3, padding="same")
        basis = torch.kron(*(_cosines(side // patch, frequencies if patch > 1 else side) for side in shape[1:]))
        self.register_buffer("basis", basis / basis.shape[1] ** 0.5, persistent=False)
        self.output = nn.Linear(channels * len(basis), width)

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.mix(channels_last(self.stem(images)).relu_()).relu_()
        return self.output((self.basis.to(hidden.dtype).expand(len(hidden), -1, -1) @ hidden.flatten(2).mT).flatten(1))


class Encoder(nn.Module):
    """Adds up a linear map of each flat part and a convolutional one of each image, then mixes them."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], width: int, channels: int, frequencies: int) -> None:
        super().__init__()
        self.parts = nn.ModuleDict(
            {
                name: nn.Linear(shape[0], width)
                if len(shape) == 1
                else ImageEncoder(shape, width, channels, frequencies)
                for name, shape in shapes.items()
            }
        )
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, parts: Parts) -> Tensor:
        hidden, *others = (layer(parts[name]) for name, layer in self.parts.items())
        hidden = sum(others, hidden)
        return self.second(self.first(torch.relu(hidden)).relu_()).add_(hidden)

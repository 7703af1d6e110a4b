"""Policy and value networks: observations [B, ...] to logits [B, A] and a value [B].

Both are residual, and each block starts as the identity, so they train without normalisation layers.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightsearch.errors import InputError


def symlog(values: Tensor) -> Tensor:
    return values.abs().log1p_().copysign_(values)


def channels_last(planes: Tensor) -> Tensor:
    """The layout in which convolutions are fastest. Apple's backward passes fail on it."""
    return planes if planes.is_mps else planes.contiguous(memory_format=torch.channels_last)


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Block(nn.Module):
    def __init__(self, first: nn.Linear | nn.Conv2d, second: nn.Linear | nn.Conv2d) -> None:
        super().__init__()
        nn.init.kaiming_normal_(first.weight)
        self.first, self.second = first, zeroed(second)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.second(self.first(hidden).relu_()).add_(hidden)


class _PolicyValue(nn.Module):
    """bounded: whether values lie in [-1, 1]. compress: take the symlog of inputs, which may be of any size."""

    def __init__(self, bounded: bool, compress: bool) -> None:
        super().__init__()
        self.bounded, self.compress = bounded, compress

    def _outputs(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        logits, value = self._outputs(symlog(observations) if self.compress else observations)
        return logits, value.float().tanh() if self.bounded else value


class MLP(_PolicyValue):
    def __init__(
        self,
        observation_shape: tuple[int, ...],
        num_actions: int,
        width: int = 256,
        blocks: int = 2,
        bounded: bool = True,
        compress: bool = False,
    ) -> None:
        super().__init__(bounded, compress)
        self.stem = nn.Linear(math.prod(observation_shape), width)
        nn.init.kaiming_normal_(self.stem.weight)
        self.blocks = nn.Sequential(*(_Block(nn.Linear(width, width), nn.Linear(width, width)) for _ in range(blocks)))
        self.head = zeroed(nn.Linear(width, num_actions + 1))

    def _outputs(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(self.blocks(self.stem(observations.flatten(1))).relu())
        return outputs[:, :-1], outputs[:, -1]


class ResNet(_PolicyValue):
    """For observations [planes, height, width]. Where moves go by cell, each cell adds to its own logits."""

    def __init__(
        self,
        observation_shape: tuple[int, ...],
        num_actions: int,
        width: int = 32,
        blocks: int = 3,
        bounded: bool = True,
        compress: bool = False,
    ) -> None:
        super().__init__(bounded, compress)
        if len(observation_shape) != 3:
            raise InputError(f"a resnet needs [planes, height, width], not observations of {observation_shape}")
        planes, cells = observation_shape[0], math.prod(observation_shape[1:])

        def convolution(inputs: int = width) -> nn.Conv2d:
            return nn.Conv2d(inputs, width, 3, padding=1)

        self.stem = convolution(planes)
        nn.init.kaiming_normal_(self.stem.weight)
        self.place = nn.Parameter(torch.zeros(*observation_shape[1:], width))  # tells each cell where it is
        self.blocks = nn.Sequential(*(_Block(convolution(), convolution()) for _ in range(blocks)))
        self.squeeze = nn.Linear(width, 8)
        self.mix = nn.Linear(8 * cells, 128)
        self.head = zeroed(nn.Linear(128, num_actions + 1))
        per_cell, self.spare = divmod(num_actions, cells)
        self.cell_head = zeroed(nn.Linear(width, per_cell)) if per_cell and self.spare <= 1 else None

    def _outputs(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.stem(channels_last(observations))
        hidden = self.blocks(hidden.add_(self.place.to(hidden.dtype).permute(2, 0, 1)))
        cells = hidden.relu().permute(0, 2, 3, 1)
        outputs = self.head(self.mix(self.squeeze(cells).relu_().flatten(1)).relu_())
        logits = outputs[:, :-1]
        if self.cell_head is not None:
            logits = logits + functional.pad(self.cell_head(cells).flatten(1), (0, self.spare))
        return logits, outputs[:, -1]

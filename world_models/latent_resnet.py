"""EfficientZero's published network, whose state is a stack of planes. It is meant for a GPU."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightsearch.errors import InputError
from lightsearch.games.spaces import is_picture
from lightsearch.world_models.distributions import embed
from lightsearch.world_models.inputs import Parts
from lightsearch.world_models.networks import channels_last
from lightsearch.world_models.world_network import Task, WorldNetwork

_HEAD_PLANES, _HEAD_WIDTH, _LSTM_WIDTH, _PROJECTION_WIDTH = 16, 32, 512, 1024
_ACTION_PLANES = 16  # by default, for actions that no single number describes


def _convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


def _halving() -> nn.Sequential:
    """With padding of its own, CUDA's pooling shifts channels-last gradients by a pixel (pytorch/pytorch#188344)."""
    return nn.Sequential(nn.ZeroPad2d(1), nn.AvgPool2d(3, 2))


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(_convolution(inputs, outputs, stride), nn.ReLU(), _convolution(outputs, outputs))
        self.skip = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)

    def forward(self, planes: Tensor) -> Tensor:
        return (self.body(planes) + self.skip(planes)).relu()


class LatentResNet(WorldNetwork):
    """Pictures shrink to a sixteenth of their side; boards keep their cells.

    action_planes: the width of V2's learned action embedding. With 0, one plane holds the action's number.
    """

    def __init__(
        self, task: Task, value_prefix: bool = False, channels: int = 64, blocks: int = 1, action_planes: int = 0
    ) -> None:
        super().__init__(task, _HEAD_WIDTH, 2 * _LSTM_WIDTH * value_prefix)
        if list(task.shapes) != ["image"]:
            raise InputError(f"latent_resnet takes observations of one image or board, not of {task.shapes}")
        planes, *sides = task.shapes["image"]

        def tower() -> nn.Sequential:
            return nn.Sequential(*(_Block(channels, channels) for _ in range(blocks)))

        def flattened() -> nn.Sequential:
            return nn.Sequential(_convolution(channels, _HEAD_PLANES, size=1), nn.ReLU(), nn.Flatten())

        if not is_picture(task.shapes["image"]):
            stem = [_convolution(planes, channels), nn.ReLU()]
        else:
            half, sides = max(channels // 2, 1), [math.ceil(side / 16) for side in sides]
            stem = [_convolution(planes, half, 2), nn.ReLU(), _Block(half, half), _Block(half, channels, 2)]
            stem += [_Block(channels, channels), _halving(), _Block(channels, channels), _halving()]
        cells, wide = math.prod(sides), _PROJECTION_WIDTH
        self.encoder = nn.Sequential(*stem, tower())
        action_planes = action_planes or _ACTION_PLANES * (not task.is_plain)
        self.actions = nn.Embedding(task.action_inputs, action_planes) if action_planes else None
        self.merge, self.dynamics = _convolution(channels + max(action_planes, 1), channels), tower()
        self.shared = tower()
        self.for_policy, self.for_value = (
            nn.Sequential(flattened(), _dense(_HEAD_PLANES * cells, _HEAD_WIDTH)) for _ in range(2)
        )
        self.for_reward = flattened()
        if value_prefix:
            self.lstm = nn.LSTMCell(_HEAD_PLANES * cells, _LSTM_WIDTH)
            self.after_lstm = nn.Sequential(nn.BatchNorm1d(_LSTM_WIDTH), nn.ReLU(), _dense(_LSTM_WIDTH, _HEAD_WIDTH))
        else:
            self.for_reward.append(_dense(_HEAD_PLANES * cells, _HEAD_WIDTH))
        self.projector = nn.Sequential(
            nn.Flatten(), _dense(channels * cells, wide), _dense(wide, wide), _dense(wide, wide)[:2]
        )
        self.predictor = nn.Sequential(_dense(wide, wide // 2), nn.Linear(wide // 2, wide))

    def encode(self, parts: Parts) -> Tensor:
        return self.encoder(channels_last(parts["image"]))

    def advance(self, states: Tensor, actions: Tensor) -> Tensor:
        code = embed(actions, self.actions.weight) if self.actions else actions[:, None] / self.task.num_actions
        planes = code.to(states.dtype)[..., None, None].expand(-1, -1, *states.shape[2:])
        return self.dynamics((self.merge(torch.cat([states, planes], 1)) + states).relu())

    def state_features(self, states: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.shared(states)
        return self.for_policy(shared), self.for_value(shared)

    def step_features(self, states: Tensor, actions: Tensor, successors: Tensor) -> Tensor:
        return self.for_reward(successors)

    def recall(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        output, cell = self.lstm(features, memory.to(features.dtype).chunk(2, 1))
        return self.after_lstm(output), torch.cat([output, cell], 1)

    def similarity(self, predicted: Tensor, real: Tensor) -> Tensor:
        with torch.no_grad():
            target = self.projector(real)
        return functional.cosine_similarity(self.predictor(self.projector(predicted)).float(), target.float())

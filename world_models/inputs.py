"""From stored observations, of any scale, to a network's inputs."""

import numpy as np
import torch
from torch import Tensor, nn

from lightsearch.errors import require_between
from lightsearch.games.spaces import is_board
from lightsearch.jit import Array

type Parts = dict[str, Tensor]

_LIVELY = 0.55  # a pixel keeps its whole weight if a step changes it by this share of its deviation


def as_records(observations: Array) -> Array:
    """A game's observations [B, ...] as records [B] of one part; an environment's are records already."""
    if observations.dtype.names:
        return observations
    shape = observations.shape[1:]
    dtype = np.dtype(
        [
            ("image", observations.dtype, shape)
            if is_board(shape)
            else ("vector", observations.dtype, (int(np.prod(shape)),))
        ]
    )
    return np.ascontiguousarray(observations).reshape(len(observations), -1).view(dtype)[:, 0]


def split(records: Array) -> Parts:
    return {name: torch.from_numpy(np.ascontiguousarray(records[name])) for name in records.dtype.names or ()}


def join_frames(parts: Parts) -> Parts:
    """[B, frames, C, ...] to [B, frames * C, ...]."""
    return {name: values.flatten(1, 2) for name, values in parts.items()}


class Standardiser(nn.Module):
    """Subtracts each entry's running mean, and divides by its deviation.

    In an image, the channel's mean deviation is added to each pixel's. So a small thing that moves freely stands
    out beside a large one that flickers in place, but a pixel that has hardly ever changed does not explode.

    still_pixels: the weight, from 0 to 1, of the pixels that seldom change from one step to the next.
    """

    count: Tensor
    mean: Tensor
    deviation: Tensor
    motion: Tensor  # the root mean square of a step's change
    gain: Tensor

    def __init__(self, shape: tuple[int, ...], still_pixels: float = 1.0) -> None:
        super().__init__()
        self.still_pixels = still_pixels
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        for name in ("mean", "deviation", "motion", "gain"):
            self.register_buffer(name, torch.zeros(shape))

    def observe(self, steps: Tensor) -> None:
        """Take in new observations [T, B, ...]. The first row serves only to measure motion, if more follow."""
        steps = steps.double()
        values = (steps[1:] if len(steps) > 1 else steps).flatten(0, 1)
        mean, deviation, motion = (each.cpu().double() for each in (self.mean, self.deviation, self.motion))
        share, new_mean = len(values) / (int(self.count) + len(values)), values.mean(0)
        new_variance = (values - new_mean).square_().mean(0) + (1 - share) * (new_mean - mean).square()
        deviation = deviation.square().lerp(new_variance, share).sqrt()
        motion = motion.square().lerp(steps.diff(dim=0).square_().sum((0, 1)) / len(values), share).sqrt()
        gain = 1 / deviation
        if deviation.ndim > 1:
            liveliness = (motion / (_LIVELY * deviation)).nan_to_num() ** 4
            gain = liveliness.clamp(self.still_pixels, 1) / (deviation + deviation.mean((1, 2), keepdim=True))
        self.gain.copy_(gain.float().nan_to_num(posinf=0))  # what has never varied says nothing
        self.mean.copy_(mean.lerp(new_mean, share).float())
        self.deviation.copy_(deviation.float())
        self.motion.copy_(motion.float())
        self.count += len(values)

    def forward(self, values: Tensor) -> Tensor:
        standard = values.to(torch.float32, copy=True).sub_(self.mean).mul_(self.gain)
        return standard.clamp_(-1e6, 1e6).div_(3).asinh_().mul_(3) if self.mean.ndim == 1 else standard


class Inputs(nn.ModuleDict):
    """A `Standardiser` for each part but the flags."""

    def __init__(self, observation: np.dtype, still_pixels: float) -> None:
        require_between("still_pixels", still_pixels, 0, 1)
        names = [name for name in observation.names or () if name != "flags"]
        super().__init__({name: Standardiser(observation[name].shape, still_pixels) for name in names})

    def observe(self, records: Array) -> None:
        """records: [T, B]."""
        parts = split(records)
        for name, standardiser in self.items():
            standardiser.observe(parts[name])  # type: ignore[operator]

    def forward(self, parts: Parts) -> Parts:
        return {name: self[name](values) if name in self else values.float() for name, values in parts.items()}

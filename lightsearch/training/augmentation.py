"""EfficientZero's changes to pictures, in training only."""

import torch
from torch import Tensor
from torch.nn import functional

_SHIFT_SHARE, _INTENSITY = 1 / 24, 0.05  # 4 pixels of 96


def _kept(shift: int, side: int) -> slice:
    return slice(max(shift, 0), side + min(shift, 0))


def augment(pictures: Tensor, dtype: torch.dtype) -> Tensor:
    """Shift and scale standardised pictures [B, frames, C, H, W], alike in all frames of a sample.

    The gap is filled with 0, which is the mean picture.
    """
    count, (height, width), device = len(pictures), pictures.shape[-2:], pictures.device
    reach = round(min(height, width) * _SHIFT_SHARE)
    scales = 1 + _INTENSITY * torch.randn(count, 1, 1, 1, 1, device=device).clamp_(-2, 2)
    down, right = torch.randint(-reach, reach + 1, (2, count), device=device)
    if not pictures.is_cpu:  # one gather, where a loop would have to wait for the shifts
        windows = functional.pad(pictures.to(dtype), (reach,) * 4).unfold(3, height, 1).unfold(4, width, 1)
        shifted = windows.permute(0, 3, 4, 1, 2, 5, 6)[torch.arange(count, device=device), down + reach, right + reach]
        return shifted.mul_(scales.to(dtype))
    shifted = torch.zeros_like(pictures, dtype=dtype)  # on a CPU, the gather takes three times as long
    for source, target, y, x in zip(pictures, shifted, down.tolist(), right.tolist(), strict=True):
        target[..., _kept(-y, height), _kept(-x, width)] = source[..., _kept(y, height), _kept(x, width)]
    return shifted.mul_(scales.to(dtype))

"""The one place that owns a searched network's device and precision."""

import copy
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsearch.devices.placement import find_device
from lightsearch.errors import unknown

SMALL_BATCH = 32  # below this, float32 beats bfloat16 on a CPU


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Whether `precision` means bfloat16 here; "auto" does where the hardware computes in it."""
    if precision not in ("auto", "bfloat16", "float32"):
        raise unknown("precision", precision, ["auto", "bfloat16", "float32"])
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def computing_in(bfloat16: bool, device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if bfloat16 else nullcontext()


class Frozen[Network: nn.Module]:
    """Copies of a network that do not learn: one in float32 and, for large batches, perhaps one in bfloat16."""

    def __init__(self, network: Network, device: Any, precision: str) -> None:
        self.device = find_device(device)
        self.exact = self._fast = copy.deepcopy(network).to(self.device).eval().requires_grad_(False)
        if uses_bfloat16(precision, self.device):
            self._fast = copy.deepcopy(self.exact)
            for layer in self._fast.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):  # spares autocast from casting them in every call
                    layer.to(torch.bfloat16, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Once glibc has freed a block this large, it reuses smaller ones rather than fault in fresh pages for
        # every layer's output, which costs a convolutional network a fifth of its speed.
        np.empty(31 * 2**20, np.uint8)

    def load(self, weights: dict[str, Tensor]) -> None:
        for network in {self.exact, self._fast}:
            network.load_state_dict(weights)

    def for_batch(self, rows: int) -> tuple[Network, bool]:
        """The faster copy for so many rows, and whether it computes in bfloat16."""
        network = self._fast if rows >= SMALL_BATCH else self.exact
        return network, network is not self.exact

"""Which device works, and how much of the work stays on it. `docs/gpu.md` explains the choice."""

import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec

import torch

from lightsearch.errors import InputError
from lightsearch.extras import create_missing_extra_error, format_install_advice


def has_apple_gpu() -> bool:
    return torch.backends.mps.is_available()


def _automatic(apple: bool) -> torch.device:
    """Learners can neither share a GPU nor work together on Apple's."""
    learners = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    with suppress(InputError):  # a GPU may be listed, and yet be too old for this torch
        if torch.cuda.is_available() and torch.cuda.device_count() >= learners:
            return _tried("cuda")
        if apple and has_apple_gpu() and os.environ.get("WORLD_SIZE", "1") == "1":
            return _tried("mps")
    return torch.device("cpu")


def find_device(name: str | torch.device, apple: bool = False) -> torch.device:
    """apple: whether "auto" may choose an Apple GPU."""
    return _automatic(apple) if name == "auto" else _tried(name)


def _tried(name: str | torch.device) -> torch.device:
    try:
        (probe := torch.zeros(1, device=name)).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise InputError(f"device {str(name)!r} cannot be used: {cause}; device=auto takes what there is") from None
    return probe.device


def has_kernels(device: torch.device) -> bool:
    """Whether `device` is a GPU that the tree's kernels can be compiled for."""
    return device.type == "cuda" and find_spec("numba_cuda") is not None


def require_kernels(device: torch.device, setting: str) -> None:
    if device.type == "cuda" and not has_kernels(device):
        raise create_missing_extra_error("cuda", setting)
    if device.type != "cpu" and not has_kernels(device):
        raise InputError(f"{setting} needs a CUDA GPU: on {device.type}, only the networks can run")


@dataclass(frozen=True)
class Placement:
    """resident: whether trees, compiled rules and a copy of the replay buffer stay on the networks' device."""

    device: torch.device
    resident: bool = False
    advice: str = ""

    @property
    def name(self) -> str:
        model = f" ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else ""
        return f"{self.device}{model}"

    def describe(self, model: object) -> str:
        if getattr(model, "tree_on_device", False) or self.device.type == "cpu":
            return f"networks and search on {self.name}"
        return f"networks on {self.name}, search on cpu{self.advice}"


def place(name: str | torch.device, resident: bool | None = None, seat: str | None = None) -> Placement:
    """By default, only a GPU that was asked for by name is resident: that path has yet to pass its tests on one.

    seat: a worker's own device, which takes the place of `name`.
    """
    device = find_device(seat or name, apple=True)
    if resident and seat != "cpu":
        require_kernels(device, "resident=true")
        return Placement(device, True)
    if resident is not None or device.type != "cuda":
        return Placement(device)
    if not str(name).startswith("cuda"):
        return Placement(device, False, "; device=cuda moves that there too")
    if has_kernels(device):
        return Placement(device, True)
    return Placement(device, False, f"; to move that: {format_install_advice('cuda')}")

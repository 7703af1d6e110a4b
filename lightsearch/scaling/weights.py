"""Weights in the object store: as arrays, which a worker reads without a copy."""

import torch
from torch import Tensor

from lightsearch.jit import Array


def as_arrays(weights: dict[str, Tensor]) -> dict[str, Array]:
    return {name: (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True) for name, x in weights.items()}


def as_tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(values) for name, values in arrays.items()}

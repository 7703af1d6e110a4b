"""Where search with the real rules meets a network: batching and caching."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsearch.devices.arrays import upload
from lightsearch.errors import InputError, NotFiniteError
from lightsearch.games.rules import Rules
from lightsearch.jit import Array
from lightsearch.world_models.cache import OutputCache
from lightsearch.world_models.frozen import SMALL_BATCH, Frozen, computing_in
from lightsearch.world_models.value_scale import ValueScale

_CHUNK_INPUTS = 2**17  # observation entries per network call on a CPU, so that activations stay in its cache


def predict(network: nn.Module, observations: Tensor, num_actions: int, bfloat16: bool) -> tuple[Tensor, Tensor]:
    """Call a network, and hold it to its contract: float32 logits [B, A] and value [B]."""
    with computing_in(bfloat16, observations.device):
        outputs = network(observations.float())
    rows = len(observations)
    shapes = [list(getattr(x, "shape", ())) for x in (outputs if isinstance(outputs, tuple | list) else [outputs])]
    if shapes not in ([[rows, num_actions], [rows]], [[rows, num_actions], [rows, 1]]):
        raise InputError(
            f"{type(network).__name__} must return (logits [{rows}, {num_actions}], value [{rows}]), "
            f"but returned shapes {shapes}"
        )
    return outputs[0].float(), outputs[1].float().view(rows)


class Evaluator:
    """A frozen copy of a network, as a function from observations to logits and values in the game's units."""

    def __init__(
        self,
        network: nn.Module,
        rules: Rules,
        device: Any = "cpu",
        precision: str = "auto",
        cache_megabytes: int = 32,
    ) -> None:
        self._frozen = Frozen(network, device, precision)
        self.device = self._frozen.device
        self.requests = self.computed = 0  # rows asked for, and rows that reached the network
        self._num_actions, self._scale = rules.num_actions, ValueScale(rules.return_range)
        inputs = math.prod(rules.observation_shape)
        self._chunk = max(_CHUNK_INPUTS // inputs // 64, 1) * 64 if self.device.type == "cpu" else 2**14
        self._dtype = rules.observation_dtype
        self._cache = OutputCache(inputs * self._dtype.itemsize, rules.num_actions + 1, cache_megabytes * 2**20)
        self._lock = threading.Lock()

    def load(self, weights: dict[str, Tensor]) -> None:
        """Take new weights, and forget what the old ones said."""
        with self._lock:
            self._frozen.load(weights)
            self._cache.clear()

    def __call__(
        self, observations: Array, wanted: Array | None = None, meanwhile: Callable[[], Any] | None = None
    ) -> tuple[Array, Array]:
        """Logits [R, A] and values [R]; zeros in the rows that are not `wanted`.

        meanwhile: work for the host while a GPU computes. It is not called if the cache knows every row.
        """
        wanted = np.ones(len(observations), np.bool_) if wanted is None else np.asarray(wanted, np.bool_)
        if wanted.shape != (len(observations),):
            raise InputError("`wanted` must hold one flag per observation")
        with self._lock:
            compute = partial(self._compute, meanwhile=meanwhile)
            outputs = self._cache.fetch(np.asarray(observations, self._dtype), wanted, compute)
            self.requests += len(observations)
        return outputs[:, :-1], outputs[:, -1]

    def on_device(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The same for a tensor on the device, without the cache and without waiting."""
        network, bfloat16 = self._frozen.for_batch(len(observations))
        logits, value = predict(network, observations, self._num_actions, bfloat16)
        return logits, self._scale.decode(network, value)

    @torch.inference_mode()
    def _compute(self, observations: Array, meanwhile: Callable[[], Any] | None) -> Array:
        """[R, A + 1] the logits, then the value."""
        rows = len(observations)
        self.computed += rows
        if rows >= SMALL_BATCH and rows % 32:  # each new shape costs the library a new kernel
            observations = np.concatenate([observations, observations[: -rows % 32]])
        inputs = upload(observations, self.device)
        outputs = torch.empty(len(inputs), self._num_actions + 1, device=self.device)
        for chunk, out in zip(inputs.split(self._chunk), outputs.split(self._chunk), strict=True):
            out[:, :-1], out[:, -1] = self.on_device(chunk)
        if meanwhile:
            meanwhile()
        results = outputs[:rows].numpy(force=True)
        if np.isnan(results).any():
            raise NotFiniteError("the network's output is NaN")
        return results

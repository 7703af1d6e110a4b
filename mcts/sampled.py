"""The wrapper that offers search K sampled actions of any model, as in Sampled MuZero."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightsearch.devices.arrays import FLOAT, WORD, allocate, as_array, device_of, type_on
from lightsearch.devices.rows import PerRow
from lightsearch.errors import InputError, require_between, require_whole
from lightsearch.jit import Array, mix
from lightsearch.mcts.draws import draw_choices, draw_gaussian
from lightsearch.mcts.intake import copy_masked, entry
from lightsearch.mcts.model import Model, Prediction, checked, unpack
from lightsearch.mcts.pool import as_actions_for
from lightsearch.mcts.search import start_model, tree_device

MAX_SAMPLES = 4096
_INT32, _FLOAT64 = np.dtype(np.int32), np.dtype(np.float64)


@PerRow
def _draw(
    row: int,
    logits: Array,
    legal: Array,
    chance: Array,
    parent_seeds: Array,
    path: Array,
    sizes: Array,
    bounds: Array,
    wide: int,
    widening: float,
    seeds: Array,
    labels: Array,
    slots: Array,
    scratch: Array,
) -> None:
    """path: [R, W] the words that are hashed into each parent's seed. scratch: [R, 3, A].

    sizes: the logits' whole width, which is chance's one choice, and then the sizes of a player's choices.
    """
    seed, masked = parent_seeds[row], scratch[row, 2]
    for word in range(path.shape[1]):
        seed = mix(seed, path[row, word])
    seeds[row] = seed
    copy_masked(logits, legal, row, masked)
    if entry(chance, row, False):
        draw_choices(masked, sizes[:1], seed, 0, 1.0, labels[row], slots[row], scratch[row])
    elif len(sizes) > 1:
        draw_choices(masked, sizes[1:], seed, wide, widening, labels[row], slots[row], scratch[row])
    else:
        draw_gaussian(masked, bounds, seed, wide, widening, labels[row], slots[row])


class Sampled:
    """`model`, with `samples` actions drawn at each node. Their prior is what the sampling left of the policy.

    choices: the sizes of several choices that make one action. The model's logits for them lie end to end.
    bounds: (low, high), each [D], of continuous actions. The model's logits then hold the D means and the D
        log-deviations of a normal distribution, which tanh squashes into the bounds.
    wide_share, widening: at a root, this share of the draws has its deviation multiplied, or its logits divided,
        by `widening`.
    """

    seeded = True

    def __init__(
        self,
        model: Model,
        samples: int = 16,
        *,
        choices: Sequence[int] | None = None,
        bounds: tuple[Any, Any] | None = None,
        wide_share: float = 0.0,
        widening: float = 3.0,
    ) -> None:
        require_whole("samples", samples, 1, MAX_SAMPLES)
        require_between("wide_share", wide_share, 0, 1)
        require_between("widening", widening, 1, 1e6)
        self.model, self.samples = model, samples
        self._wide, self._widening = min(round(samples * wide_share), samples - 1), float(widening)
        self._choices, self._bounds = [] if choices is None else list(choices), np.empty((2, 0))
        self._layouts: dict[tuple[int, Any], tuple[Any, Any]] = {}
        for size in self._choices:
            require_whole("each of choices", size, 1)
        if bounds is not None:
            try:
                self._bounds = np.array(np.broadcast_arrays(*bounds), float).reshape(len(bounds), -1)
            except TypeError, ValueError:
                self._bounds = np.full((2, 1), np.nan)
            ordered = len(self._bounds) == 2 and self._bounds.size and (self._bounds[0] <= self._bounds[1]).all()
            if self._choices or not (ordered and np.isfinite(self._bounds).all()):
                raise InputError(f"bounds must be finite (low, high), each [D], and without choices, not {bounds!r}")

    @property
    def value_range(self) -> Any:
        return getattr(self.model, "value_range", None)

    @property
    def value_resolution(self) -> Any:
        return getattr(self.model, "value_resolution", None)

    @property
    def tree_on_device(self) -> bool | None:
        return getattr(self.model, "tree_on_device", None)

    def load(self, weights: Any) -> None:
        self.model.load(weights)  # type: ignore[attr-defined]

    def start(self, observations: Any, seeds: Array) -> tuple[Any, Prediction]:
        state, prediction = start_model(self.model, observations, seeds)
        device, path = tree_device(self.model, state), np.full((len(seeds), 1), -1)
        return self._offer(state, prediction, as_array(seeds, WORD, device), as_array(path, _INT32, device), self._wide)

    def step(self, state: Any, actions: Any) -> tuple[Any, Prediction]:
        inner, prediction = checked(self.model.step(state[0], as_actions_for(state[0], actions)), "step")
        path = as_array(actions, FLOAT if self._bounds.size else WORD, device := device_of(state[1]))
        return self._offer(inner, prediction, state[1], path.reshape(len(path), -1).view(type_on(device, _INT32)), 0)

    def _layout(self, width: int, device: Any) -> tuple[Any, Any]:
        """`_draw`'s sizes and bounds. They are sent to a device once, by `start`."""
        if (width, device) not in self._layouts:
            sizes = [width, *(self._choices or [width] * (not self._bounds.size))]
            self._layouts[width, device] = as_array(sizes, WORD, device), as_array(self._bounds, _FLOAT64, device)
        return self._layouts[width, device]

    def _offer(self, state: Any, prediction: Prediction, parent_seeds: Any, path: Any, wide: int) -> Any:
        rows, width, dimensions = len(parent_seeds), np.shape(prediction.logits)[-1], self._bounds.shape[1]
        if prediction.actions is not None:
            raise InputError("Sampled takes a model that does not label its slots with `actions`")
        logits, value, legal, _, _, chance = unpack(prediction, rows, width, device := device_of(parent_seeds))
        needed = 2 * dimensions or sum(self._choices) or width
        if width < needed or (width > needed and prediction.chance is None):
            raise InputError(f"Prediction.logits must have {needed} columns for these actions, not {width}")
        sizes, bounds = self._layout(width, device)
        labels = allocate(
            (rows, self.samples, dimensions or len(sizes) - 1), FLOAT if dimensions else WORD, device, True
        )
        seeds, slots = allocate((rows,), WORD, device), allocate((rows, self.samples), FLOAT, device)
        given = logits, legal, chance, parent_seeds, path, sizes, bounds, wide, self._widening
        _draw(rows, *given, seeds, labels, slots, allocate((rows, 3, width), FLOAT, device))
        labels = labels if dimensions or self._choices else labels[..., 0]
        return (state, seeds), replace(prediction, logits=slots, value=value, legal=None, actions=labels)

"""Draw one node's K actions, and weigh each by the policy's density over the proposal's.

The last `wide` of the K come from a widened policy, so the proposal is a mixture of the two. Throughout, labels is
[K, D] for actions of D components, and slots [K] receives the log-weights: minus infinity where one is not used.
"""

import math

import numpy as np

from lightsearch.jit import Array, inlined, mix, uniform
from lightsearch.mcts.numerics import INFINITY, ZERO, f32, normal_noise, softmax

FARTHEST = 7.0  # before squashing; float32 could not tell a wider draw from the bound


@inlined
def _correction(log_ratio: float, wide_share: float) -> float:
    """ln(policy / mixture), from ln(widened policy / policy)."""
    return -math.log(1 - wide_share + wide_share * math.exp(min(log_ratio, 60.0))) if wide_share else 0.0


@inlined
def _draw_evenly(odds: Array, seed: int, out: Array) -> None:
    """Fill out [K] with indices into odds [A], at evenly spaced quantiles and in random order."""
    index, passed, last, offset = 0, 0.0, 0, uniform(seed, 0)
    for k in range(len(out)):
        while index < len(odds) and passed <= (k + offset) / len(out):
            passed += odds[index]
            last = index if odds[index] > 0 else last
            index += 1
        place = mix(seed, k + 1) % (k + 1)
        out[k] = out[place]
        out[place] = last


@inlined
def _merge_equals(labels: Array, slots: Array) -> None:
    """An action that was drawn again adds its weight to its first slot."""
    for k in range(1, len(slots)):
        for earlier in range(k):
            same = 0
            while same < labels.shape[1] and labels[earlier, same] == labels[k, same]:
                same += 1
            if same == labels.shape[1]:
                slots[earlier], slots[k] = math.log(math.exp(slots[earlier]) + math.exp(slots[k])), -INFINITY
                break


@inlined
def draw_choices(
    logits: Array, sizes: Array, seed: int, wide: int, widening: float, labels: Array, slots: Array, scratch: Array
) -> None:
    """One choice for each of `sizes`, whose logits lie end to end. Widening divides them. scratch: [2, A]."""
    narrow, first = len(slots) - wide, 0
    slots[:] = ZERO
    for part in range(len(sizes)):
        odds, widened = scratch[0, : sizes[part]], scratch[1, : sizes[part]]
        for i in range(len(odds)):
            odds[i] = logits[first + i]
        total = softmax(odds)
        if not total > 0:
            slots[:] = -INFINITY if total == 0 else total  # no move, or a NaN for search to report
            return
        column = labels[:, part]
        _draw_evenly(odds, mix(seed, 2 * part), column[:narrow])
        if wide:
            for i in range(len(odds)):
                widened[i] = logits[first + i] / f32(widening)
            softmax(widened)
            _draw_evenly(widened, mix(seed, 2 * part + 1), column[narrow:])
            for k in range(len(slots)):
                slots[k] += math.log(widened[int(column[k])] / odds[int(column[k])])
        first += sizes[part]
    for k in range(len(slots)):
        slots[k] = _correction(slots[k], wide / len(slots))
    _merge_equals(labels, slots)


@inlined
def draw_gaussian(
    moments: Array, bounds: Array, seed: int, wide: int, widening: float, labels: Array, slots: Array
) -> None:
    """A normal distribution, squashed by tanh into bounds [2, D]. moments: D means, then D log-deviations.

    Slot 0 holds the mean, and search tries it first. The others come in mirrored pairs, so that their own mean
    is the policy's. Widening multiplies the deviation.
    """
    count, dimensions = labels.shape
    slots[:] = ZERO
    for d in range(dimensions):
        # In float64, so that every device rounds to the same action, whose bits seed the draws below it.
        mean, deviation, noise = np.float64(moments[d]), math.exp(np.float64(moments[dimensions + d])), 0.0
        for k in range(count):
            if k:
                noise = normal_noise(seed, 2 * (d * count + k)) if k % 2 else -noise
            distance = noise * widening if k >= count - wide else noise
            share = (math.tanh(min(max(mean + deviation * distance, -FARTHEST), FARTHEST)) + 1) / 2
            labels[k, d] = bounds[0, d] + share * (bounds[1, d] - bounds[0, d])
            slots[k] += distance**2 * (1 - widening**-2) / 2 + 0 * (mean + deviation)  # which carries a NaN along
    for k in range(count):
        log_ratio = slots[k] - dimensions * math.log(widening)
        slots[k] = _correction(log_ratio, wide / count) + 0 * log_ratio + (1e-5 if k == 0 else 0.0)

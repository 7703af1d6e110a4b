"""Loops over one node's actions, written so that they vectorise."""

import math
from functools import partial
from typing import Any

import numpy as np

from lightsearch.jit import Array, inlined, uniform

f32: Any = np.float32
ZERO, ONE, INFINITY = f32(0), f32(1), f32(np.inf)


@inlined
def exp(x: float) -> float:
    """e^x for x <= 0, to float32 precision. Never below e^-60, so a legal move keeps a positive prior."""
    x = x if x > f32(-60) else f32(-60)
    twos = np.int32(x * f32(1 / math.log(2)) - f32(0.5))  # rounds to the nearest
    r = x - f32(twos) * f32(math.log(2))
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = ONE + r * (ONE + r * (f32(1 / 2) + r * (f32(1 / 6) + r * tail)))
    return series * np.int32((twos + 127) << 23).view(np.float32)


@partial(inlined, fastmath={"nnan", "nsz", "reassoc"})
def _largest(values: Array) -> float:
    top = -INFINITY
    for i in range(len(values)):
        top = values[i] if values[i] > top else top
    return top


@inlined
def softmax(values: Array) -> float:
    """Turn logits [A] into probabilities in place; minus infinity gives exactly 0.

    Returns the normaliser: 0 if every logit is minus infinity, NaN if one is NaN or plus infinity.
    """
    top = _largest(values)
    total = ZERO
    for a in range(len(values)):
        shifted = values[a] - top
        # Adding 0 times the logit carries a NaN into the total.
        values[a] = ZERO if values[a] == -INFINITY else exp(shifted) + ZERO * values[a]
        total += values[a]
    if total > 0:
        scale = ONE / total
        for a in range(len(values)):
            values[a] *= scale
    return total


@inlined
def likeliest(priors: Array, salt: int) -> tuple[int, float]:
    """The largest positive entry's index (-1 if none; `salt` breaks ties), and the sum of positive entries."""
    best, mass = 0, ZERO
    salt = np.uint32(salt)  # type: ignore[assignment]
    for a in range(len(priors)):
        prior = priors[a] if priors[a] > ZERO else ZERO
        mass += prior
        # Positive floats order as their bits do, so one integer maximum finds value, tie-break and index.
        tie_break = np.int64(np.uint32(np.uint32(a + 1) * salt * np.uint32(a ^ salt)) >> 20)
        best = max(best, np.int64(f32(prior).view(np.int32)) << 32 | tie_break << 20 | a)  # type: ignore
    return (best & 0xFFFFF if mass > 0 else -1), mass


@inlined
def gumbel_noise(seed: int, counter: int) -> float:
    return -math.log(-math.log(uniform(seed, counter)))


@inlined
def normal_noise(seed: int, counter: int) -> float:
    """A standard normal draw. It uses up `counter` and the next."""
    return math.sqrt(-2 * math.log(uniform(seed, counter))) * math.cos(2 * math.pi * uniform(seed, counter + 1))


@inlined
def log_gamma_draw(alpha: float, seed: int) -> float:
    """The logarithm of a Gamma(alpha) draw: Marsaglia and Tsang's method for alpha + 1, times U^(1/alpha)."""
    d = alpha + 2 / 3
    counter = 1
    while True:
        normal = normal_noise(seed, counter)
        cube = (1 + normal / math.sqrt(9 * d)) ** 3
        if cube > 0 and math.log(uniform(seed, counter + 2)) < normal**2 / 2 + d * (1 - cube + math.log(cube)):
            return math.log(d * cube) + math.log(uniform(seed, 0)) / alpha
        counter += 3

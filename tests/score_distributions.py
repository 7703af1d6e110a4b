"""Pairs of score distributions for simulations of `compare`. Each function takes (rng, shape) and returns (A, B)."""

import numpy as np

from lightsearch.reports.superiority import compare_sequentially


def sample_two_modes(rng, shape, high_probability, low, high, spread=0.05):
    return np.where(rng.random(shape) < high_probability, high, low) + spread * rng.standard_normal(shape)


def sample_spreads(ratio, shift=0.0):
    return lambda rng, shape: (shift + ratio * rng.standard_normal(shape), rng.standard_normal(shape))


def sample_skewed(spread):
    """A is log-normal, and B is concentrated at A's median on the same scale."""
    return lambda rng, shape: (rng.lognormal(0, 1.5, shape), rng.lognormal(0, spread, shape))


def sample_opposite_skews(rng, shape):
    """P(X + Y > c) is 1/2 for exponential X and Y where c is the median of Gamma(2)."""
    return rng.exponential(size=shape), 1.678347 - rng.exponential(size=shape)


def sample_modes_around_constant(rng, shape):
    return sample_two_modes(rng, shape, 0.5, -1, 1), 0.01 * rng.standard_normal(shape)


def sample_interleaved_modes(rng, shape):
    """A wins only with its upper mode against B's lower mode, each of which has probability sqrt(1/2)."""
    return sample_two_modes(rng, shape, 0.5**0.5, 0, 2), sample_two_modes(rng, shape, 1 - 0.5**0.5, 1, 3)


def sample_ties(rng, shape):
    return rng.choice([-1.0, 0.0, 1.0], shape, p=[0.15, 0.7, 0.15]), np.zeros(shape)


def sample_successes(first_probability, second_probability):
    return lambda rng, shape: (
        1.0 * (rng.random(shape) < first_probability),
        1.0 * (rng.random(shape) < second_probability),
    )


# P(A > B) + P(A = B) / 2 is exactly 1/2.
NULL_CASES = {
    "equal normals": sample_spreads(1),
    "spreads 3:1": sample_spreads(3),
    "spreads 10:1": sample_spreads(10),
    "spreads 1000:1": sample_spreads(1000),
    "skew, spreads 15:1": sample_skewed(0.1),
    "opposite skews": sample_opposite_skews,
    "two modes around a constant": sample_modes_around_constant,
    "interleaved modes": sample_interleaved_modes,
    "mostly ties": sample_ties,
    "equal success rates": sample_successes(0.3, 0.3),
}

# A usually beats B.
ALTERNATIVE_CASES = {
    "shift of 1 deviation": sample_spreads(1, 1),
    "shift of 2 deviations": sample_spreads(1, 2),
    "shift of 1 deviation, spreads 10:1": sample_spreads(10, 10),
    "skew, factor of 4": lambda rng, shape: (4 * rng.lognormal(0, 1.5, shape), rng.lognormal(0, 1.5, shape)),
    "two modes, 80% against 30%": lambda rng, shape: (
        sample_two_modes(rng, shape, 0.8, 0, 1),
        sample_two_modes(rng, shape, 0.3, 0, 1),
    ),
    "success rates 80% and 30%": sample_successes(0.8, 0.3),
}


def measure_rejection_rate(sample, seed_counts, trial_count, **settings):
    """Return the fraction of trials in which either group is called better."""
    first_scores, second_scores = sample(np.random.default_rng(0), (trial_count, max(seed_counts)))
    trials = zip(first_scores[:, : seed_counts[0]], second_scores[:, : seed_counts[1]], strict=True)
    return np.mean([compare_sequentially(scores, **settings)[0].verdict == "better" for scores in trials])

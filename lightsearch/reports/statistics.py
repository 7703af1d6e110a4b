"""Interquartile means and Elo ratings."""

import math

import numpy as np
from scipy import optimize, special, stats

from lightsearch.jit import Array

_RESAMPLES = 10_000
_FEWEST_FOR_A_BOOTSTRAP = 5
_ELO = 400 / math.log(10)


def interquartile_mean(scores: Array) -> tuple[float, tuple[float, float] | None]:
    """With its 95% bootstrap interval, by percentiles that are widened for small samples (Hesterberg, 2015)."""
    mean, count = float(stats.trim_mean(scores, 0.25)), len(scores)
    if count < _FEWEST_FOR_A_BOOTSTRAP:
        reach = float(stats.t.ppf(0.975, count - 1) * stats.sem(scores)) if count > 1 else None  # Student's
        return mean, None if reach is None else (mean - reach, mean + reach)
    means = stats.trim_mean(np.random.default_rng(0).choice(scores, (_RESAMPLES, count)), 0.25, axis=1)
    tail = stats.norm.cdf(stats.t.ppf(0.025, count - 1) * math.sqrt(count / (count - 1)))
    low, high = np.quantile(means, [tail, 1 - tail]).tolist()
    return mean, (low, high)


def elo_ratings(scores: Array, games: Array) -> tuple[Array, Array]:
    """Ratings [N] around 0, and half their 95% intervals, from each row's mean score in games [N, N] with each column.

    Every player gets one imaginary draw, so that one who never lost has a finite rating.
    """
    count = len(games)
    extra = (1 - np.eye(count)) / (count - 1)
    wins, games = scores * games + extra / 2, games + extra

    def expected(ratings: Array) -> Array:
        return special.expit(ratings[:, None] - ratings)

    def curvature(ratings: Array) -> Array:
        weights = games * expected(ratings) * expected(-ratings)
        return np.diag(weights.sum(1)) - weights

    ratings = optimize.root(
        lambda x: (games * expected(x) - wins).sum(1) + x.sum(), np.zeros(count), jac=lambda x: curvature(x) + 1
    ).x
    variances = np.linalg.inv(curvature(ratings) + 1).diagonal() - 1 / count**2
    return _ELO * ratings, 1.96 * _ELO * np.sqrt(variances)

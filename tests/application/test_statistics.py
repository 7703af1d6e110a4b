"""The interquartile mean and Elo ratings keep their stated levels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightsearch.reports.statistics import elo_ratings, interquartile_mean


@given(st.lists(st.floats(-1e3, 1e3), min_size=4, max_size=12))
def test_the_interquartile_mean_lies_in_its_interval_and_ignores_an_outlier(scores):
    mean, (low, high) = interquartile_mean(np.array(scores))
    assert low - 1e-9 <= mean <= high + 1e-9
    assert interquartile_mean(np.array([*sorted(scores)[:-1], 1e12]))[0] == pytest.approx(mean)


@pytest.mark.parametrize("seeds", [3, 4, 5])
def test_the_interval_covers_the_truth_with_few_seeds(seeds):
    intervals = [interquartile_mean(each)[1] for each in np.random.default_rng(0).standard_normal((200, seeds))]
    assert np.mean([low <= 0 <= high for low, high in intervals]) > 0.88


def test_elo_intervals_cover_the_true_ratings():
    rng, truth = np.random.default_rng(0), np.array([-200.0, -50, 50, 200])
    odds, games, covered = 1 / (1 + 10 ** ((truth - truth[:, None]) / 400)), 60 * (1 - np.eye(4)), []
    for _ in range(300):
        upper = np.triu(rng.binomial(60, odds) / 60, 1)
        ratings, reach = elo_ratings(upper + np.tril(1 - upper.T, -1), games)
        covered += list(abs(ratings - truth) <= reach)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
    ratings, reach = elo_ratings(np.array([[0, 1], [0, 0]]), np.array([[0, 400], [400, 0]]))
    assert ratings[0] == pytest.approx(-ratings[1]) and reach[0] < ratings[0] < 1000

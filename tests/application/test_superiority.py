"""The sequential test keeps its level for the claim that a run of A usually beats a run of B."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from score_distributions import ALTERNATIVE_CASES, NULL_CASES, measure_rejection_rate

from lightsearch.reports.superiority import compare_sequentially, compute_look_levels, estimate_superiority

LOW = np.arange(25.0) % 5
HIGH = LOW + 10


def get_verdicts(*scores, **settings):
    return [(row.first, row.second, row.verdict, row.seeds) for row in compare_sequentially(scores, **settings)]


@pytest.mark.parametrize("case", NULL_CASES)
def test_false_positive_rate_is_at_most_alpha(case):
    assert 0.005 < measure_rejection_rate(NULL_CASES[case], (25, 25), 800) <= 0.05
    assert measure_rejection_rate(NULL_CASES[case], (25, 12), 300) <= 0.05


@pytest.mark.parametrize("case", ALTERNATIVE_CASES)
def test_power_with_25_seeds_is_high(case):
    assert measure_rejection_rate(ALTERNATIVE_CASES[case], (25, 25), 200) > 0.72


def test_shift_of_one_deviation_is_usually_found_in_the_right_direction():
    trials = np.random.default_rng(0).standard_normal((300, 2, 25)) + np.array([[0], [1]])
    assert np.mean([get_verdicts(*scores)[0][:3] == (1, 0, "better") for scores in trials]) > 0.8


@pytest.mark.parametrize(("group_count", "distribution"), [(3, "standard_cauchy"), (5, "standard_normal")])
def test_false_positive_rate_over_all_pairs_is_at_most_alpha(group_count, distribution):
    trials = getattr(np.random.default_rng(0), distribution)((300, group_count, 25))
    trials *= 10.0 ** np.arange(group_count)[:, None]
    assert np.mean([any(row[2] == "better" for row in get_verdicts(*scores)) for scores in trials]) <= 0.05


@pytest.mark.parametrize("alpha", [0.001, 0.01, 0.05, 0.2])
@pytest.mark.parametrize(("batch", "looks"), [(1, 40), (3, 7), (5, 5), (6, 1), (9, 1), (21, 1), (20, 4)])
def test_exact_false_positive_rate_against_a_constant_group_is_at_most_alpha(batch, looks, alpha):
    probabilities = np.ones(1)  # by the number of wins, in trials that have not stopped
    for look, level in enumerate(compute_look_levels(batch, looks, alpha), 1):
        seed_count = batch * look
        probabilities = np.convolve(probabilities, stats.binom.pmf(range(batch + 1), batch, 0.5))
        for win_count in range(seed_count + 1):
            scores = np.where(np.arange(seed_count) < win_count, 1.0, -1.0)
            if estimate_superiority(scores, np.zeros(seed_count))[1] < level:
                probabilities[win_count] = 0
    assert 1 - probabilities.sum() <= alpha


def test_look_levels_match_lan_and_demets_table():
    expected = [2.576, 2.492, 2.411, 2.339, 2.276]  # five looks, linear spending, two-sided 0.05
    assert stats.norm.isf(np.array(compute_look_levels(50, 5, 0.05)) / 2) == pytest.approx(expected, abs=0.002)


def test_verdict_comes_at_first_decisive_look():
    assert get_verdicts(LOW[:10], HIGH[:10]) == get_verdicts(LOW, HIGH) == [(1, 0, "better", 10)]
    assert get_verdicts(LOW[:6], HIGH[:6], batch=6, looks=1) == [(1, 0, "better", 6)]
    assert get_verdicts(LOW, LOW) == [(0, 1, "undecided", 25)]
    assert (1, 0, "better", 10) in get_verdicts(LOW, HIGH, LOW[:1])
    assert (1, 0, "better", 10) in get_verdicts(LOW, HIGH, 1e4 * (LOW - 2))
    verdicts = sorted(row[:3] for row in get_verdicts(LOW, HIGH, LOW))
    assert verdicts == [(0, 2, "undecided"), (1, 0, "better"), (1, 2, "better")]


def test_requested_seeds_reach_a_look_that_can_decide():
    assert get_verdicts(LOW[:3], HIGH[:4]) == [(0, 1, "add 7 seeds", 0)]
    assert get_verdicts(LOW[:5], HIGH[:5]) == [(0, 1, "add 5 seeds", 5)]
    assert get_verdicts(LOW[:9], LOW[:10]) == [(0, 1, "add 1 seed", 5)]


def test_rare_high_score_does_not_make_a_group_better():
    scores = np.where(np.arange(25) == 3, 1e9, LOW)
    assert get_verdicts(scores, HIGH)[0][:3] == (1, 0, "better")


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), min_size=1, max_size=20))
def test_estimate_counts_winning_pairs_and_is_symmetric(pairs):
    first_scores, second_scores = np.array(pairs, float).T
    probability, p_value = estimate_superiority(first_scores, second_scores)
    assert probability == pytest.approx((np.sign(first_scores[:, None] - second_scores).mean() + 1) / 2)
    assert estimate_superiority(second_scores, first_scores) == pytest.approx((1 - probability, p_value))

"""A group-sequential test of the claim that a run of A usually beats a run of B.

The claim is that the probability of superiority, P(A > B) + P(A = B) / 2, exceeds 1/2. The null hypothesis is only
that it equals 1/2, so the two distributions may differ in spread and shape.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize, special

from lightsearch.jit import Array

_PRIOR_VARIANCE = 0.25  # in units of 1 / N**2; it keeps a variance estimate near 0 from inflating the sample size
_GRID_SIZE = 400


@dataclass(frozen=True)
class Decision:
    """The result for the groups with indices `first` and `second`.

    verdict: "better" if `first` is, "undecided" after the last look, or "add N seeds".
    seeds: the number of scores of each group that the verdict is based on.
    probability: the estimated probability that `first` beats `second` on those seeds; None if `seeds` is 0.
    """

    first: int
    second: int
    verdict: str
    seeds: int
    probability: float | None


def _compute_placements(scores: Array, other_scores: Array) -> Array:
    """Return [N] the fraction of `other_scores` below each score, with ties counted as half."""
    ordered = np.sort(other_scores)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(ordered))


def estimate_superiority(first_scores: Array, second_scores: Array) -> tuple[float, float]:
    """Return the probability of superiority and its two-sided p-value, from [N] scores of each group.

    Brunner and Munzel's variance gives an effective sample size for a binomial test. If one group's spread is
    negligible beside the other's, that size is N and this is the exact sign test.
    """
    seed_count = len(first_scores)
    placements = np.array(
        [_compute_placements(first_scores, second_scores), _compute_placements(second_scores, first_scores)]
    )
    probability = float(placements[0].mean())
    prior = _PRIOR_VARIANCE / seed_count
    effective_count = seed_count * (probability * (1 - probability) + prior) / (placements.var(1).sum() + prior)
    win_count = effective_count * max(probability, 1 - probability)
    tail = special.betainc(win_count, effective_count - win_count + 1, 0.5)
    return probability, min(2 * float(tail), 1.0)


@lru_cache(maxsize=256)
def compute_look_levels(batch: int, looks: int, alpha: float) -> tuple[float, ...]:
    """Return the p-value threshold of each look, such that a false positive at any look has probability `alpha`.

    This is Lan and DeMets's linear alpha spending. A look at N seeds is skipped if its threshold is below 2 / 2**N:
    under the null hypothesis, that is how often all runs of one group can beat all runs of the other.
    """
    levels = []
    spent = 0.0
    # The distribution of the cumulative test statistic, in the trials that have not stopped.
    positions = np.zeros(1)
    masses = np.ones(1)
    for look in range(1, looks + 1):
        available = alpha * look / looks - spent
        max_boundary = 8 * math.sqrt(look)
        boundary = optimize.brentq(_compute_excess_crossing, 0, max_boundary, (positions, masses, available))
        level = 2 * float(special.ndtr(-boundary / math.sqrt(look)))
        if level < 2 * 0.5 ** (batch * look):
            level = 0.0
            boundary = max_boundary
        else:
            spent += available
        levels.append(level)
        edges = np.linspace(-boundary, boundary, _GRID_SIZE + 1)
        masses = np.diff(special.ndtr(edges[:, None] - positions) @ masses)
        positions = (edges[1:] + edges[:-1]) / 2
    return tuple(levels)


def _compute_excess_crossing(boundary: float, positions: Array, masses: Array, available: float) -> float:
    """Return the probability that one standard normal step leaves [-boundary, boundary], minus `available`."""
    return float(2 * special.ndtr(positions - boundary) @ masses) - available


def compare_sequentially(
    scores: Sequence[Array], batch: int = 5, looks: int = 5, alpha: float = 0.05
) -> list[Decision]:
    """Test every pair of groups after each `batch` seeds. Each group's scores are in seed order; higher is better.

    The pairs share `alpha` by Holm's rule.
    """

    def count_seeds(pair: tuple[int, int]) -> int:
        return min(len(scores[pair[0]]), len(scores[pair[1]]), looks * batch)

    estimates = {
        (first, second): [
            estimate_superiority(scores[first][:seed_count], scores[second][:seed_count])
            for seed_count in range(batch, count_seeds((first, second)) + 1, batch)
        ]
        for first, second in itertools.combinations(range(len(scores)), 2)
    }
    decisions: list[Decision] = []
    levels: tuple[float, ...] = ()
    while estimates:
        levels = compute_look_levels(batch, looks, alpha / len(estimates))
        rejections = {pair: _find_rejection(pair, values, levels, batch) for pair, values in estimates.items()}
        if not any(rejections.values()):
            break
        decisions += filter(None, rejections.values())
        estimates = {pair: values for pair, values in estimates.items() if not rejections[pair]}
    for pair, values in estimates.items():
        verdict = _request_seeds(count_seeds(pair), levels, batch)
        decisions.append(Decision(*pair, verdict, len(values) * batch, values[-1][0] if values else None))
    return decisions


def _find_rejection(
    pair: tuple[int, int], estimates: list[tuple[float, float]], levels: tuple[float, ...], batch: int
) -> Decision | None:
    """Return the decision of the first look whose p-value is below its threshold in `levels`, if there is one."""
    for look, ((probability, p_value), level) in enumerate(zip(estimates, levels, strict=False), 1):
        if p_value < level:
            winner, loser = pair if probability > 0.5 else pair[::-1]
            return Decision(winner, loser, "better", look * batch, max(probability, 1 - probability))
    return None


def _request_seeds(seed_count: int, levels: tuple[float, ...], batch: int) -> str:
    """Return "add N seeds" for the next look that can reject, or "undecided" if there is none."""
    for look, level in enumerate(levels, 1):
        missing_count = look * batch - seed_count
        if level and missing_count > 0:
            return f"add {missing_count} {'seed' if missing_count == 1 else 'seeds'}"
    return "undecided"

"""95% confidence intervals."""

import math

from lightsearch.jit import Array

_Z = 1.96


def mean_interval(
    returns: Array, independent: int, bounds: tuple[float, float] | None = None
) -> tuple[float, float] | None:
    """The normal 95% interval of the mean return; None for a single episode."""
    if len(returns) < 2:
        return None
    mean, reach = float(returns.mean()), _Z * float(returns.std(ddof=1)) / math.sqrt(independent)
    low, high = bounds or (-math.inf, math.inf)
    return max(mean - reach, low), min(mean + reach, high)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's, for a share of `count` independent trials."""
    pull = _Z**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(min(low, share), 0.0), min(max(high, share), 1.0)


def paired_interval(wins: int, losses: int, count: int) -> list[float]:
    """For the difference of two shares on the same problems (Bonett and Price, 2012)."""
    up, down = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    reach = _Z * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return [max(up - down - reach, -1.0), min(up - down + reach, 1.0)]

"""Which direction of each stored metric is better."""

from fnmatch import fnmatchcase

_LOWER_IS_BETTER = (
    "loss",
    "loss/*",
    "seconds",
    "seconds/*",
    "*_seconds",
    "tokens",
    "truncated_share",
    "unanswered_share",
    "verifier_failures",
)
_HIGHER_IS_BETTER = (
    "*accuracy",
    "*answered",
    "*_gain",
    "*return",
    "*reward",
    "correct_leaves",
    "pass_rate",
    "strength/ladder",
    "strength/mcts:*",
    "strength/random",
)


def get_direction(metric: str) -> int:
    """Return 1 if a higher value of `metric` is better, -1 if a lower one is, and 0 if neither is, as for `entropy`."""
    for direction, patterns in ((-1, _LOWER_IS_BETTER), (1, _HIGHER_IS_BETTER)):
        if any(fnmatchcase(metric, pattern) for pattern in patterns):
            return direction
    return 0

"""What the rollouts of a training run add up to, and the notices that they call for."""

from collections import Counter
from typing import Any

from lightsearch.runs.progress import Progress, printable
from lightsearch.tuning.collection import Group

_PER_LEAF = ("reward", "train_accuracy", "length", "truncated_share")


def _notify(message: str) -> None:
    Progress(quiet=False).say(printable(message))


class Tally:
    """totals: over the whole run."""

    def __init__(self) -> None:
        self.totals = {"verifier_failures": 0, "correct_leaves": 0, "search_seconds": 0.0, "learn_seconds": 0.0}
        self._sums: Any = Counter()

    def add(self, group: Group) -> None:
        drawn = (end.sequence.log_probabilities for end in group.tree.ends)
        self._sums.update(surprisal=-sum(float(each.sum()) for each in drawn), drawn=group.tree.tokens)
        for leaf, verdict in group.verdicts.items():
            figures = verdict.reward, verdict.correct, leaf.depth, leaf.truncated
            if not verdict.excluded:
                self._sums.update(dict(zip(_PER_LEAF, figures, strict=True)), leaves=1)
            if verdict.failure and not self.totals["verifier_failures"]:
                _notify(f"The verifier failed, and is counted from here: {verdict.failure}")
            self.totals["verifier_failures"] += verdict.failure is not None
            self.totals["correct_leaves"] += verdict.correct

    def notify_if_idle(self, updates: int, threshold: float) -> None:
        if not updates:
            _notify("No problem has had unequal rewards yet, so nothing is learned: check the verifier and budgets.")
        elif not self.totals["correct_leaves"]:
            _notify(f"No reward has reached threshold={threshold:g} yet, so no response counts as right.")

    def metrics(self) -> dict[str, float]:
        """The totals, and the means since the last call."""
        sums, self._sums = self._sums, Counter()
        if not sums["leaves"]:
            return dict(self.totals)
        means = {name: sums[name] / sums["leaves"] for name in _PER_LEAF}
        return self.totals | means | {"entropy": sums["surprisal"] / max(sums["drawn"], 1)}

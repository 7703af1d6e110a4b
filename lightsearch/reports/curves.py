"""What is plotted: a group's runs on one axis, with their interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from lightsearch.jit import Array
from lightsearch.reasoning.records import Records
from lightsearch.reports.groups import LADDER_METRIC, Group, StoredRun, Study

_POINTS = 100
_TITLES = {
    LADDER_METRIC: "opponent's rung + score",
    "strength/mean_return": "return without exploration",
    "selfplay/return": "return in training",
    "held_out_accuracy": "held-out accuracy",
    "reward": "reward in training",
}


@dataclass
class Curve:
    """margin: half the 95% interval of the mean over seeds; None for one seed."""

    x: Array
    mean: Array
    margin: Array | None
    seeds: int


def title_of(metric: str) -> str:
    return _TITLES.get(metric, f"{metric.removeprefix('loss/')} loss")


def metrics_of(study: Study) -> tuple[list[str], list[str]]:
    """The metrics that measure a study's agents, and its losses."""
    keys = dict.fromkeys(key for group in study.groups for run in group.runs for row in run.metrics for key in row)
    own = [LADDER_METRIC] if LADDER_METRIC in keys else [key for key in _TITLES if key in keys]
    return own, [key for key in keys if key.startswith("loss/")]


def _series(run: StoredRun, metric: str, axis: str) -> Array:
    """[2, N]. Strength is put where its weights were taken, not where its games ended."""
    rows = [row for row in run.metrics if metric in row and axis in row]
    places = [row[axis] for row in rows]
    if metric.startswith("strength/") and rows:
        steps, along = np.array([(0, 0), *((row["steps"], row[axis]) for row in run.metrics)]).T
        places = np.interp([row["strength/as_of_step"] for row in rows], steps, along).tolist()
    return np.array([places, [row[metric] for row in rows]], float)


def _thinned(series: Array) -> Array:
    """Means over neighbouring rows, so that no row of a long run is passed over."""
    return np.array([part.mean(1) for part in np.array_split(series, min(series.shape[1], _POINTS), 1)]).T


def _averaged(x: Array, values: Any) -> Curve:
    count = len(values)
    margin = stats.t.ppf(0.975, count - 1) * np.std(values, 0, ddof=1) / count**0.5 if count > 1 else None
    return Curve(x, np.mean(values, 0), margin, count)


def learning_curve(group: Group, metric: str, axis: str) -> Curve | None:
    """Over the span that all the seeds with this metric cover. Where there is none, their means give one point."""
    if not (series := [_thinned(each) for run in group.runs if (each := _series(run, metric, axis)).size]):
        return None
    first, last = max(each[0, 0] for each in series), min(each[0, -1] for each in series)
    if first > last:
        return _averaged(np.array([np.mean([each[0].mean() for each in series])]), [[x[1].mean()] for x in series])
    x = series[0][0] if len(series) == 1 else np.unique(np.linspace(first, last, _POINTS))
    return _averaged(x, [np.interp(x, *each) for each in series])


def pass_rate_curve(group: Group) -> Curve | None:
    """The share of problems with a right response among the first so many tokens of their trees."""
    firsts, most = [], 0
    for run in group.runs:
        found = []
        for record in (each for each in Records(run.path, str(run.policy)) if each["passed"] is not None):
            spent = np.cumsum([len(branch["tokens"]) for branch in record["branches"]])
            right = [tokens for tokens, branch in zip(spent, record["branches"], strict=True) if branch.get("correct")]
            found.append(min(right, default=np.inf))
            most = max(most, record["tokens"])
        firsts += [np.sort(found)] if found else []
    x = np.linspace(0, most, _POINTS)
    return _averaged(x, [each.searchsorted(x, "right") / len(each) for each in firsts]) if firsts else None


def seconds_by_activity(group: Group) -> dict[str, float]:
    """Means over the seeds."""
    totals: dict[str, float] = {}
    for run in group.runs:
        last = run.metrics[-1] if run.metrics else {}
        spent = {key.replace("seconds", "").strip("/_"): value for key, value in last.items() if "seconds" in key}
        spent["other"] = max(spent.pop("", 0) - sum(spent.values()), 0)
        for name, seconds in spent.items():
            totals[name] = totals.get(name, 0) + seconds / len(group.runs)
    return totals

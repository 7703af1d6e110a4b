"""`lightsearch.compare`: which settings are better, as tables and figures for a paper."""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.agent import Agent, load
from lightsearch.config.schema import assigned, within
from lightsearch.errors import InputError, unknown
from lightsearch.evaluation.report import evaluate
from lightsearch.jit import Array
from lightsearch.reasoning.summary import describe_lost_responses
from lightsearch.reports import curves, figures
from lightsearch.reports.directions import get_direction
from lightsearch.reports.files import as_csv, earlier_files, write_files
from lightsearch.reports.groups import StoredRun, Study, find_runs, group_runs
from lightsearch.reports.report import learning_figures, reasoning_figures
from lightsearch.reports.statistics import elo_ratings, interquartile_mean
from lightsearch.reports.superiority import compare_sequentially, compute_look_levels
from lightsearch.runs.checkpoint import CHECKPOINT
from lightsearch.runs.metrics import METRICS
from lightsearch.runs.progress import Progress

type Row = dict[str, Any]
_GAMES_PER_AGENT, _MOST_AGENTS = 400, 64


@dataclass
class _Settings:
    out: str = "comparison"
    metric: str | None = None
    unfinished: bool = False
    batch: int = within(5, 1, 1000)
    looks: int = within(5, 1, 100)
    alpha: float = within(0.05, 0.001, 0.5)
    games: int | None = within(None, 0, 10**6)
    episodes: int | None = within(None, 1, 10**6)
    simulations: int | None = within(None, 0, 2**24)
    opponent: str | None = None
    device: str = "auto"


def _stored_score(run: StoredRun, metric: str) -> float:
    latest = {key: value for row in (*run.metrics, run.results) for key, value in row.items()}
    if (result_key := _get_result_key(run, metric)) in run.results:
        latest[metric] = run.results[result_key]
    if metric not in latest:
        raise InputError(f"{run.path}: {unknown('metric', metric, latest)}")
    if not isinstance(latest[metric], int | float):
        raise InputError(f"{run.path} has no number as its {metric} under {run.policy}: try metric=pass_rate")
    return latest[metric]


def _is_for_two(study: Study, settings: _Settings, code: Any) -> bool:
    """Loading also finds, before any work is done, that a run lacks its code."""
    count = sum(len(group.runs) for group in study.groups)
    if study.kind != "agent" or (settings.metric and (settings.games == 0 or count < 2)):
        return False
    agent = load(study.groups[0].runs[0].path, code=code, device="cpu")
    is_for_two = isinstance(agent, Agent) and agent.rules.players == 2
    if is_for_two and settings.games != 0 and count > _MOST_AGENTS:
        raise InputError(f"a round robin takes up to {_MOST_AGENTS} agents, not {count}: games=0 leaves it out")
    return is_for_two


def _score(run: StoredRun, settings: _Settings, code: Any) -> Row:
    """The last checkpoint's figure, and how it was measured."""
    result: Row = {}
    if settings.metric or run.kind != "agent":
        measure = settings.metric or ("held_out_accuracy" if run.kind == "tuning" else "accuracy")
        score = _stored_score(run, measure)
    else:
        options = {name: getattr(settings, name) for name in ("episodes", "simulations", "opponent", "device")}
        result = evaluate(run.path, code=code, seed=run.seed, **options)
        measure = f"score against {result['opponent']}" if "score" in result else "mean return"
        score = result["score" if "score" in result else "mean_return"]
    if not math.isfinite(score):
        raise InputError(f"the {measure} of {run.path} is {score}")
    return {"measure": measure, "score": score} | {key: result.get(key) for key in ("episodes", "simulations")}


def _round_robin(study: Study, settings: _Settings, code: Any, progress: Progress) -> list[Row]:
    entrants = [(group.label, run) for group in study.groups for run in group.runs]
    if settings.games == 0 or (count := len(entrants)) < 2:
        return []
    agents = [load(run.path, code=code, device=settings.device) for _, run in entrants]
    each = 2 * math.ceil((settings.games or _GAMES_PER_AGENT / (count - 1)) / 2)
    fewest = min(agent.policy.simulations for agent in agents)
    simulations = fewest if settings.simulations is None else settings.simulations
    scores, games = np.zeros((2, count, count))
    for number, (i, j) in enumerate(pairs := list(itertools.combinations(range(count), 2))):
        result = evaluate(agents[i], opponent=agents[j], episodes=each, simulations=simulations, seed=number)
        scores[i, j], scores[j, i] = result["score"], 1 - result["score"]
        games[i, j] = games[j, i] = result["distinct_games"]  # a repeated game is no new evidence
        progress.show((number + 1) / len(pairs), [f"round robin: {number + 1} of {len(pairs)} matches"])
    rows = [
        {"group": label, "seed": run.seed, "elo": elo, "low": elo - reach, "high": elo + reach, "games": int(played)}
        for (label, run), elo, reach, played in zip(entrants, *elo_ratings(scores, games), games.sum(1), strict=True)
    ]
    return sorted(rows, key=lambda row: -row["elo"])


def _tables(study: Study, settings: _Settings, code: Any, progress: Progress) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {"scores": [], "groups": [], "elo": _round_robin(study, settings, code, progress)}
    tables["settings"] = [
        {"group": group.label, "setting": key, "value": str(values[index])}
        for key, values in study.differences.items()
        for index, group in enumerate(study.groups)
    ]
    total, scores = sum(len(group.runs) for group in study.groups), []
    for group in study.groups:
        for run in group.runs:
            row = {"group": group.label, "seed": run.seed} | _score(run, settings, code)
            tables["scores"].append(row | {"steps": run.steps, "run": str(run.path)})
            progress.show(len(tables["scores"]) / total, [f"scored {len(tables['scores'])} of {total} runs"])
        scores.append(np.array([row["score"] for row in tables["scores"][-len(group.runs) :]], float))
        mean, interval = interquartile_mean(scores[-1])
        row = {"group": group.label, "seeds": len(group.runs), "measure": row["measure"], "iqm": mean}
        tables["groups"].append(row | dict(zip(("low", "high"), interval or (None, None), strict=True)))
    tables["tests"] = _test_pairs(study, scores, settings)
    return tables


def _test_pairs(study: Study, scores: list[Array], settings: _Settings) -> list[Row]:
    """Return a row for each pair of groups. For a metric with no better direction, "better" becomes "higher"."""
    direction = get_direction(settings.metric) if settings.metric else 1
    oriented_scores = [-group_scores if direction < 0 else group_scores for group_scores in scores]
    return [
        {
            "first": study.groups[decision.first].label,
            "second": study.groups[decision.second].label,
            "verdict": "higher" if decision.verdict == "better" and not direction else decision.verdict,
            "seeds": decision.seeds,
            "probability": decision.probability,
        }
        for decision in compare_sequentially(oriented_scores, settings.batch, settings.looks, settings.alpha)
    ]


def _find_exclusion_reason(run: StoredRun, settings: _Settings) -> str | None:
    """Return why `run` cannot be scored fairly, or None if it can."""
    if not (run.is_finished or settings.unfinished):
        return "it has not reached its budget"
    if run.kind == "agent" and not (run.path / CHECKPOINT).exists() and not settings.metric:
        return f"it has no {CHECKPOINT}"
    metric = settings.metric or ("held_out_accuracy" if run.kind == "tuning" else None)
    if metric and _get_result_key(run, metric) not in run.results and run.has_truncated_metrics:
        return f"its {METRICS} is truncated before the end of its budget, so its last value of {metric} is lost"
    return None


def _get_result_key(run: StoredRun, metric: str) -> str:
    """Return the key of `metric` in `run.results`, where training stores held-out figures without their prefix."""
    return metric.removeprefix("held_out_") if run.kind == "tuning" else metric


def _describe_lost_responses(study: Study) -> list[str]:
    """Return notes on the groups of a `reason` study whose responses were often truncated or unanswered."""
    fractions = {
        group.label: {
            key: float(np.mean([run.results.get(key, 0) for run in group.runs]))
            for key in ("truncated_share", "unanswered_share")
        }
        for group in study.groups
    }
    return describe_lost_responses(fractions)


def _figures(study: Study, tables: dict[str, list[Row]]) -> Iterator[tuple[str, Any]]:
    def interval(row: Row) -> figures.Interval:
        return None if row["low"] is None else (row["low"], row["high"])

    rows = [
        (row["group"], row["iqm"], interval(row), [x["score"] for x in tables["scores"] if x["group"] == row["group"]])
        for row in tables["groups"]
    ]
    yield "iqm", figures.intervals(rows, f"{tables['groups'][0]['measure']}\n(interquartile mean)")  # type: ignore[arg-type]
    if tables["elo"]:
        rows = [(f"{row['group']}, seed {row['seed']}", row["elo"], interval(row), []) for row in tables["elo"]]
        yield "elo", figures.intervals(rows, "Elo")  # type: ignore[arg-type]
    drawn = learning_figures(study, curves.metrics_of(study)[0], ("steps", "seconds"))
    for figure in reasoning_figures(study) if study.kind == "reasoning" else drawn:
        yield _plain(f"{figure.axes[0].get_ylabel()} by {figure.axes[0].get_xlabel()}"), figure


def _plain(words: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", words.lower()))


def compare(*runs: Any, code: Any = None, quiet: bool = False, **options: Any) -> dict[str, Any]:
    """Compare the runs in or below these folders. It gives `out`, `notes`, and the tables' rows by their names."""
    settings, notes, progress = assigned(_Settings(), options), list[str](), Progress(quiet)
    if not any(compute_look_levels(settings.batch, settings.looks, settings.alpha)):
        raise InputError(
            f"batch={settings.batch} and looks={settings.looks} give too few seeds to show a difference at "
            f"alpha={settings.alpha:g}: raise batch or looks"
        )
    path, kept = Path(settings.out).expanduser(), []
    for run in find_runs(runs, notes):
        if reason := _find_exclusion_reason(run, settings):
            notes.append(f"{run.path} is left out: {reason}.")
        else:
            kept.append(run)
    earlier_files(path)  # so that a wrong folder is refused before the work
    if not (studies := group_runs(kept, notes)):
        raise InputError(f"no run is left to compare (unfinished=true takes those that still train). {notes[0]}")
    tables: dict[str, list[Row]] = {"groups": [], "tests": [], "elo": [], "scores": [], "settings": []}
    files: dict[str, bytes] = {}
    with closing(progress):
        for number, (study, is_for_two) in enumerate([(x, _is_for_two(x, settings, code)) for x in studies], 1):
            own = _tables(study, settings if is_for_two else replace(settings, opponent=None, games=0), code, progress)
            if study.kind == "reasoning":
                notes += _describe_lost_responses(study)
            for name, rows in own.items():
                tables[name] += [{"task": study.task} | row for row in rows]
            for name, figure in _figures(study, own):
                name = f"{number}_{_plain(study.task)[-40:]}_{name}" if len(studies) > 1 else name
                files |= {f"{name}.{kind}": figures.encoded(figure, kind) for kind in ("pdf", "png")}
    files |= {f"{name}.csv": as_csv(rows) for name, rows in tables.items() if rows}
    write_files(path, files)
    return {"out": str(path), "notes": notes} | tables

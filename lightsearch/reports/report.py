"""`lightsearch.report`: one HTML file about any runs."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.config.schema import assigned, within
from lightsearch.errors import InputError
from lightsearch.mcts.explorer.page import MARK, asset, explorer, page
from lightsearch.reports import curves, figures
from lightsearch.reports.groups import LADDER_METRIC, Group, Study, find_runs, group_runs
from lightsearch.reports.labels import number_duplicates
from lightsearch.reports.trees import trees_of
from lightsearch.runs.checkpoint import write_atomically
from lightsearch.runs.metrics import METRICS
from lightsearch.training.strength import LADDER

_GROUPS_WITH_TREES = 12  # of a study


@dataclass
class _Settings:
    out: str | None = None
    trees: int = within(3, 0, 1000)


def _text(tag: str, text: Any, kind: str = "") -> str:
    return f'<{tag} class="{kind}">{escape(str(text))}</{tag}>'


def _table(head: list[str], rows: Iterable[Iterable[Any]]) -> str:
    cells = [[_text("th", cell) for cell in head], *([_text("td", cell) for cell in row] for row in rows)]
    return '<div class="table"><table>' + "".join(f"<tr>{''.join(row)}</tr>" for row in cells) + "</table></div>"


def _image(figure: Any) -> str:
    text = " against ".join(filter(None, (figure.axes[0].get_ylabel(), figure.axes[0].get_xlabel())))
    data = base64.b64encode(figures.encoded(figure, "svg")).decode()
    return f'<img alt="{escape(text)}" src="data:image/svg+xml;base64,{data}">'


def _figures(drawn: Iterable[Any]) -> str:
    return f'<div class="figures">{"".join(map(_image, drawn))}</div>'


def learning_figures(study: Study, metrics: list[str], axes: tuple[str, ...]) -> Iterator[Any]:
    for metric in metrics:
        for axis in axes:
            lines = {group.label: curves.learning_curve(group, metric, axis) for group in study.groups}
            yield figures.curves(lines, axis, curves.title_of(metric))


def _training(study: Study) -> Iterator[str]:
    measures, losses = curves.metrics_of(study)
    rows = []
    for group in study.groups:
        means = (f"{np.mean([run.progress[key] for run in group.runs]):,.0f}" for key in ("steps", "seconds"))
        seeds = ", ".join(f"{run.seed}{'' if run.is_finished else ' (unfinished)'}" for run in group.runs)
        rows.append([group.label, seeds, *means, Path(*group.runs[0].path.parts[-2:])])
    yield _table(["settings", "seeds", "steps", "seconds", "first run"], rows)
    yield _text("h3", "Learning")
    rungs = f" The rungs, from 0, are {', '.join(LADDER)}." * (LADDER_METRIC in measures)
    yield _text(
        "p", f"Means over seeds, with 95% intervals.{rungs}" if measures else "Nothing is measured yet.", "quiet"
    )
    yield _figures(learning_figures(study, measures, ("steps", "seconds", *("tokens",) * (study.kind == "tuning"))))
    if losses:
        yield f"<details><summary>Losses</summary>{_figures(learning_figures(study, losses, ('steps',)))}</details>"
    yield _text("h3", "Where the time went")
    bars = {group.label: curves.seconds_by_activity(group) for group in study.groups}
    yield _figures([figures.stacked_bars(bars, "seconds")])


def reasoning_figures(study: Study) -> Iterator[Any]:
    """Groups that differ only in their budget make one line."""
    families: dict[str, list[Group]] = defaultdict(list)
    for group in study.groups:
        families[repr(sorted((group.runs[0].settings | {"budget.tokens": 0}).items()))].append(group)
    lines: dict[str, list[Any]] = defaultdict(list)
    for groups in families.values():
        label = re.sub(r" ?budget\.tokens=\w+", "", groups[0].label).strip() if len(groups) > 1 else groups[0].label
        label = label or str(groups[0].runs[0].policy)
        label = number_duplicates([*lines, label])[-1]
        for group in groups:
            if results := [run.results for run in group.runs if run.results.get("accuracy") is not None]:
                lines[label].append(
                    tuple(np.mean([(x["tokens"], x["accuracy"], *x["accuracy_interval"]) for x in results], 0))
                )
    if lines:
        yield figures.points(lines, "tokens per problem", "accuracy")
    if any((rates := {group.label: curves.pass_rate_curve(group) for group in study.groups}).values()):
        yield figures.curves(rates, "tokens per problem, so far", "PassRate")


def _reasoning(study: Study) -> Iterator[str]:
    from lightsearch.reasoning.summary import percent

    rows = [
        [group.label, run.seed, result["problems"], percent(result, "accuracy"), percent(result, "pass_rate")]
        + [f"{100 * result[key]:.1f}" for key in ("truncated_share", "unanswered_share")]
        + [f"{result[key]:,.0f}" for key in ("tokens", "seconds")]
        if (result := run.results)
        else [group.label, run.seed, "unfinished"]
        for group in study.groups
        for run in group.runs
    ]
    percentages = [f"{name}, %" for name in ("accuracy", "PassRate", "truncated", "no answer")]
    yield _table(["settings", "seed", "problems", *percentages, "tokens", "seconds"], rows)
    yield _text("h3", "Accuracy against tokens")
    yield _text("p", "Means over seeds. Bars are 95% intervals over problems, and bands over seeds.", "quiet")
    yield _figures(reasoning_figures(study))


def _trees(study: Study, code: Any, count: int, notes: list[str]) -> Iterator[str]:
    shown = "open"
    for group in study.groups[:_GROUPS_WITH_TREES]:
        try:
            for title, tree in trees_of(run := group.runs[0], code, count):
                yield _text("h3", "Search") * bool(shown)
                yield f"<details {shown}>{_text('summary', f'{group.label}: {title}')}{explorer(tree)}</details>"
                shown = ""
        except InputError as error:
            notes.append(f"No tree of {run.path}: {error}")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MARK)) == MARK.encode()


def report(*runs: Any, code: Any = None, **options: Any) -> dict[str, Any]:
    """Write a report on the runs in or below these folders. It gives its file `out`, and its `notes`."""
    settings, notes = assigned(_Settings(), options), list[str]()
    studies = group_runs(found := find_runs(runs, notes), notes)
    usual = Path(runs[0]) if len(runs) == 1 and not isinstance(runs[0], list | tuple) else Path()
    path = Path(settings.out or usual / "report.html").expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is an HTML file, so out= must end in .html, unlike {path}")
    if path.is_dir() or (path.exists() and not _is_ours(path)):
        raise InputError(f"{path} exists, and is no report: choose another out=")
    for run in found:
        if run.has_truncated_metrics:
            notes.append(f"{run.path / METRICS} is truncated, so the curves of its group end early.")
    parts = [_text("p", note, "quiet") for note in notes]
    for study in studies:
        parts += [_text("h2", study.task), *(_reasoning if study.kind == "reasoning" else _training)(study)]
        if study.differences:
            rows = (
                [key, *("" if each is None else each for each in values)] for key, values in study.differences.items()
            )
            parts += [_text("h3", "How the settings differ"), _table(["", *(x.label for x in study.groups)], rows)]
        parts += _trees(study, code, settings.trees, notes) if settings.trees else []
    count = len({run.path for run in found})
    title = f"lightsearch: {count} run{'s' * (count > 1)}"
    body = "".join([_text("h1", title), *parts])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page(title, body, style=asset("report.css", __package__)).encode(errors="replace"))
    return {"out": str(path), "runs": count, "notes": list(dict.fromkeys(notes))}

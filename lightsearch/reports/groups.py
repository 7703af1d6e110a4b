"""Find runs, and group those that differ only in their seed."""

import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from lightsearch.config.schema import flatten
from lightsearch.errors import InputError
from lightsearch.reasoning.records import Records
from lightsearch.reports.labels import number_duplicates
from lightsearch.runs import checkpoint, folder
from lightsearch.runs.fingerprints import read_fingerprints
from lightsearch.runs.metrics import METRICS, read_metrics
from lightsearch.training.strength import LADDER

LADDER_METRIC = "strength/ladder"
_BESIDE_THE_POINT = {
    *("seed", "name", "out", "resume", "checkpoint_seconds", "strength_share", "keep_trees", "env_version"),
    *("threads", "cache_megabytes", "backend.address", "backend.wait_seconds", "concurrency", "timeout", "retries"),
}
_LONGEST_LABEL = 4  # settings


@dataclass
class StoredRun:
    """A run of `reason` counts as one of these for each `policy`."""

    path: Path
    kind: str
    config: dict[str, Any]
    policy: str | None = None

    @property
    def seed(self) -> int:
        return self.config["seed"]

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        """Seeds climb the ladder of opponents at their own pace, so its scores are also joined into one metric."""
        rows = read_metrics(self.path)
        for rung, key in enumerate(f"strength/{name}" for name in LADDER):
            for row in (row for row in rows if key in row):
                row[LADDER_METRIC] = rung + row[key]
        return rows

    @cached_property
    def results(self) -> dict[str, Any]:
        """A language model's final figures; none before the run has ended."""
        file = self.path / "results.json"
        try:
            return json.loads(file.read_bytes()).get(self.policy or "after", {}) if file.exists() else {}
        except ValueError:
            raise InputError(f"{file} is damaged: `lightsearch resume` writes it again") from None

    def _reaches_budget(self, progress: dict[str, Any]) -> bool:
        budget = self.config["budget"]
        minutes = (progress["seconds"] + 0.01) / 60  # rows round their seconds
        limits = (progress["steps"], budget["steps"]), (minutes, budget["minutes"])
        return any(limit is not None and spent >= limit for spent, limit in limits)

    @property
    def _last_row(self) -> dict[str, Any]:
        return self.metrics[-1] if self.metrics else {"steps": 0, "seconds": 0}

    @cached_property
    def _progress_after_truncation(self) -> dict[str, Any] | None:
        """The checkpoint's `steps` and `seconds`, if metrics.jsonl has lost rows that precede the checkpoint."""
        if self.kind == "reasoning" or self._reaches_budget(self._last_row):
            return None
        try:
            saved = checkpoint.load(self.path / checkpoint.CHECKPOINT)
        except InputError:
            return None
        metrics_path = self.path / METRICS
        metrics_size = metrics_path.stat().st_size if metrics_path.exists() else 0
        # A finished run always ends with a row, even where `resume` has since stored the truncated size.
        if metrics_size < saved["metrics_size"] or self._reaches_budget(saved):
            return {"steps": saved["steps"], "seconds": saved["seconds"]}
        return None

    @property
    def has_truncated_metrics(self) -> bool:
        return self._progress_after_truncation is not None

    @property
    def progress(self) -> dict[str, Any]:
        """A mapping with the `steps` and `seconds` that training has reached."""
        return self._progress_after_truncation or self._last_row

    @property
    def steps(self) -> int:
        return self.progress["steps"]

    @property
    def is_finished(self) -> bool:
        return bool(self.results) if self.kind == "reasoning" else self._reaches_budget(self.progress)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted key, those that bear on the result."""
        config = dict(self.config)
        if self.kind != "agent":
            label = self.policy or next(iter(config["search"]))
            config["search"] = config["search"][label] | {"name": label}
        ignored = _BESIDE_THE_POINT | ({"task", "held_out.task"} if self.kind != "agent" else set())  # see `task`
        return {key: value for key, value in flatten(config).items() if key not in ignored and value != {}}

    def _problems(self) -> str:
        """A checksum, since a task's name says nothing of a list, or of a file that has changed."""
        if self.kind == "tuning":
            content = file.read_bytes() if (file := self.path / "held_out.jsonl").exists() else b""
        else:
            content = "".join(sorted(each["fingerprint"] for each in Records(self.path, str(self.policy)))).encode()
        return f"{zlib.crc32(content):08x}"

    @cached_property
    def task_version(self) -> str | None:
        """The version of the user's game or of the grader, which `task` does not show; None if it is unknown."""
        if self.kind == "reasoning":
            record = next(iter(Records(self.path, str(self.policy))), None)
            return None if record is None else f"grader {record.get('grader', '1').partition('-')[0]}"
        checksum = read_fingerprints(self.path).get("env")
        return checksum and f"code {checksum[:8]}"

    @cached_property
    def task(self) -> str:
        if self.kind == "agent":
            return " ".join([self.config["env"], *(f"{k}={v}" for k, v in flatten(self.config["env_args"]).items())])
        name = re.split(r"[/\\]", self.config["task"] or "a prompt")[-1].replace("python:list", "rows")
        return f"{name} ({'search' if self.kind == 'reasoning' else 'training'}, problems {self._problems()})"


@dataclass
class Group:
    """runs: by rising seed."""

    runs: list[StoredRun]
    label: str = ""


@dataclass
class Study:
    """The groups that share a task. differences: each setting that varies, with every group's value."""

    task: str
    groups: list[Group]
    differences: dict[str, list[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        settings = [group.runs[0].settings for group in self.groups]
        columns = {key: [each.get(key) for each in settings] for one in settings for key in one}
        self.differences = {key: values for key, values in columns.items() if len(set(map(repr, values))) > 1}
        labels: list[list[str]] = [[] for _ in settings]
        for key in sorted(self.differences, key=lambda key: (key != "algo", not key.endswith(".name"))):
            shown = key.removesuffix(".name")
            for members in _alike(labels):  # a setting joins a label only where it tells groups apart
                if len({repr(self.differences[key][index]) for index in members}) > 1:
                    for index in members:
                        value = self.differences[key][index]
                        labels[index].append(
                            str(value) if key == "algo" else f"{shown}={'null' if value is None else value}"
                        )
        for number, (group, words) in enumerate(zip(self.groups, labels, strict=True), 1):
            first = group.runs[0]
            more = [f"and more (group {number})"] * (len(words) > _LONGEST_LABEL)
            group.label = " ".join(words[:_LONGEST_LABEL] + more) or first.policy or first.config["algo"]
        for group, label in zip(self.groups, number_duplicates([group.label for group in self.groups]), strict=True):
            group.label = label

    @property
    def kind(self) -> str:
        return self.groups[0].runs[0].kind


def _alike(labels: list[list[str]]) -> list[list[int]]:
    members = defaultdict(list)
    for index, words in enumerate(labels):
        members[tuple(words)].append(index)
    return list(members.values())


def _runs_under(top: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if folder.CONFIG in files and ("system.json" in files or checkpoint.CHECKPOINT in files):
            folders.clear()
            yield Path(place)


def find_runs(places: tuple[Any, ...], notes: list[str]) -> list[StoredRun]:
    """The runs in or below these folders."""
    paths: dict[Path, Path] = {}
    for place in (each for one in places for each in (one if isinstance(one, list | tuple) else [one])):
        if not (found := list(_runs_under(Path(place).expanduser()))):
            raise InputError(f"there is no run in {os.fspath(place)}")
        paths |= {path.resolve(): path for path in found}
    if not paths:
        raise InputError("name the folder of a run, or one that holds runs")
    runs = []
    for path in paths.values():
        try:
            config, kind = folder.stored_config(path), folder.kind_of(path)
        except InputError as error:
            notes.append(f"{path} is left out: {error}")
            continue
        runs += [
            StoredRun(path, kind, config, label) for label in (config["search"] if kind == "reasoning" else [None])
        ]
    if not runs:
        raise InputError(notes[0])
    return runs


def group_runs(runs: list[StoredRun], notes: list[str]) -> list[Study]:
    """A seed counts once in a group, since its runs are not independent. notes: gains what was left out."""
    tasks: dict[str, dict[str, dict[int, StoredRun]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        versions = {other.task_version for other in runs if other.task == run.task} - {None}
        task = f"{run.task} ({run.task_version or 'unknown version'})" if len(versions) > 1 else run.task
        seeds = tasks[task][repr(sorted(run.settings.items()))]
        if (other := seeds.setdefault(run.seed, run)) is not run:
            seeds[run.seed], dropped = (run, other) if run.steps > other.steps else (other, run)
            notes.append(f"{dropped.path} is left out: {seeds[run.seed].path} has the same settings and seed.")
    return [
        Study(task, [Group([seeds[seed] for seed in sorted(seeds)]) for seeds in groups.values()])
        for task, groups in tasks.items()
    ]

"""Bring the stored trees and metrics of a training run up to the current grader."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lightsearch.games import Problem
from lightsearch.reasoning.grading import Grader, fingerprint
from lightsearch.reasoning.records import Records
from lightsearch.reasoning.regrading import (
    Record,
    back_up_file,
    count_changed_verdicts,
    get_backup_directory,
    regrade_record,
    restore_tree,
)
from lightsearch.runs.checkpoint import write_atomically
from lightsearch.runs.metrics import METRICS
from lightsearch.tuning.collection import Collector

_GRADED_METRICS = {
    "reward",
    "train_accuracy",
    "correct_leaves",
    "verifier_failures",
    "held_out_accuracy",
    "held_out_answered",
}


def regrade_trees(
    run_directory: Path, label: str, tree_count: int, problems: list[Problem], collector: Collector, grader: Grader
) -> Counter[str]:
    """Grade the first `tree_count` stored trees again, and return their totals and the number of `changed` verdicts.

    The trees are read from the backup, so that an interrupted attempt can be repeated with the same result.
    """
    records = Records(run_directory, label)
    back_up_file(run_directory, records.path, grader.id)
    stored_records = Records(get_backup_directory(run_directory, grader.id), label)
    problems_by_fingerprint = {fingerprint(problem): problem for problem in problems}
    totals: Counter[str] = Counter()

    def regrade_all() -> Iterator[Record]:
        for stored in itertools.islice(stored_records, tree_count):
            tree = restore_tree(stored, problems_by_fingerprint[stored["fingerprint"]])
            record = regrade_record(grader, stored, tree, collector.judge(tree))
            totals["trees"] += 1
            totals["changed"] += count_changed_verdicts(stored, record)
            totals["correct_leaves"] += sum(record["correct_leaves"])
            totals["verifier_failures"] += record["verifier_failures"]
            yield record

    records.replace(regrade_all())
    return totals


def remove_graded_metrics(run_directory: Path, metrics_size: int, grader_id: str) -> None:
    """Move the metrics that depend on verdicts to the backup directory. metrics_size: bytes at the checkpoint."""
    path = run_directory / METRICS
    for each in (path, run_directory / "results.json", *run_directory.glob("tensorboard/events.out.tfevents.*")):
        back_up_file(run_directory, each, grader_id)
        if each != path:
            each.unlink(missing_ok=True)
    if not path.exists():
        return
    rows = map(json.loads, path.read_bytes()[:metrics_size].split(b"\n")[:-1])
    lines = (
        json.dumps({key: value for key, value in row.items() if key not in _GRADED_METRICS}) + "\n" for row in rows
    )
    write_atomically(path, "".join(lines).encode())

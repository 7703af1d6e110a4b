"""Grade stored trees again, so that a resumed run never mixes the verdicts of two graders."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.games import Problem
from lightsearch.mcts import Confidence, Point, Prompt, Tree
from lightsearch.reasoning.grading import Grader
from lightsearch.runs.checkpoint import write_atomically

type Record = dict[str, Any]


def restore_tree(record: Record, problem: Problem) -> Tree:
    """Rebuild the tree that `record` stores, without its scores."""
    depths: list[int] = []
    token_limit = sys.maxsize
    for branch in record["branches"]:
        parent = branch["parent"]
        parent_start = 0 if parent is None else depths[parent] - len(record["branches"][parent]["tokens"])
        depths.append(parent_start + branch["offset"] + len(branch["tokens"]))
        if branch["truncated"]:
            token_limit = depths[-1]
    root = Point.root(Prompt(problem, token_limit, np.array(record["prompt_tokens"], np.int64)))
    tree = Tree(0, root, Confidence(), 0, None)
    for branch in record["branches"]:
        fork = root if branch["parent"] is None else Point(tree.ends[branch["parent"]].sequence, branch["offset"])
        tree.ends.append(fork.followed_by(branch["tokens"], branch["log_probabilities"], branch["finished"]))
    tree.leaves = [end for end in tree.ends if end.ended]
    tree.tokens = record["tokens"]
    return tree


def regrade_record(grader: Grader, record: Record, tree: Tree, verdicts: Any = None) -> Record:
    """Return `record` with new verdicts and a new choice. tree: from `restore_tree`. Search scores are kept."""
    regraded = record | grader.record(tree, verdicts)
    for branch, stored_branch in zip(regraded["branches"], record["branches"], strict=True):
        branch["score"] = stored_branch["score"]
    if record["used_reference"]:
        regraded |= {"used_reference": True, "correct": None}
    return regraded


def count_changed_verdicts(stored: Record, regraded: Record) -> int:
    """Return the number of leaves whose reward, correctness or exclusion differs between two records of a tree."""
    return sum(
        any((before.get(key) or 0) != (after.get(key) or 0) for key in ("reward", "correct", "excluded"))
        for before, after in zip(stored["branches"], regraded["branches"], strict=True)
    )


def get_backup_directory(run_directory: Path, grader_id: str) -> Path:
    return run_directory / f"before-grader-{grader_id}"


def back_up_file(run_directory: Path, path: Path, grader_id: str) -> None:
    """Copy `path` into the run's backup directory, unless it is missing or an interrupted attempt has copied it."""
    backup_path = get_backup_directory(run_directory, grader_id) / path.relative_to(run_directory)
    if path.exists() and not backup_path.exists():
        backup_path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("rb") as source:
            write_atomically(backup_path, lambda target: shutil.copyfileobj(source, target))

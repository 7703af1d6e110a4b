"""Search every problem with every policy, keeping each tree as it finishes."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightsearch.errors import InputError, LightsearchError
from lightsearch.games import ReasoningTask
from lightsearch.mcts import Chains, SequencePolicy
from lightsearch.reasoning.config import ReasonConfig
from lightsearch.reasoning.grading import CHANGED_ROW_ADVICE, fingerprint, get_grader_id
from lightsearch.reasoning.records import TREES, Records, brief
from lightsearch.reasoning.regrading import back_up_file, count_changed_verdicts, get_backup_directory
from lightsearch.reasoning.solver import Solver
from lightsearch.reasoning.summary import summarise
from lightsearch.runs.progress import Progress, clock, printable

_FAILURES_IN_A_ROW = 50


class Comparison:
    def __init__(self, config: ReasonConfig, task: ReasoningTask, solver: Solver) -> None:
        self._config, self._task, self._solver = config, task, solver
        self.done: dict[str, dict[int, dict[str, Any]]] = {}  # brief records, by label and problem number
        self._problems = {problem.number: problem for problem in task.problems}
        self._grader_id = get_grader_id(task.verifier)
        self._judged = self._failures = 0

    def reopen(self, folder: os.PathLike[str], labels: list[str]) -> None:
        """Read the finished problems of the policies `labels`, and grade again those that another grader graded."""
        directory = Path(folder)
        stored_labels = sorted(path.stem for path in (directory / TREES).glob("*.jsonl"))
        stored = {label: Records(folder, label).reopen() for label in dict.fromkeys([*labels, *stored_labels])}
        outdated_labels = []
        for label, records in stored.items():
            for number, record in records.items():
                if number in self._problems and record["fingerprint"] != fingerprint(self._problems[number]):
                    raise InputError(
                        f"row {number} has changed, or is read differently, since the run in {directory}: "
                        + CHANGED_ROW_ADVICE
                    )
            outdated_numbers = [number for number, record in records.items() if record.get("grader") != self._grader_id]
            if outdated_numbers:
                self._require_regradable(directory, label, label in labels, outdated_numbers)
                outdated_labels.append(label)
        if outdated_labels:
            self._regrade(directory, outdated_labels)
            stored |= {label: Records(folder, label).reopen() for label in outdated_labels}
        self.done = {label: stored[label] for label in labels}

    def _require_regradable(self, directory: Path, label: str, is_listed: bool, numbers: list[int]) -> None:
        cause = f"the trees of {label} in {directory} were graded by another grader, and must be graded again"
        if not is_listed:
            raise InputError(f"{cause}, but search= omits {label}: list it, or resume the run without search=")
        if missing := [number for number in numbers if number not in self._problems]:
            raise InputError(
                f"{cause}, but the task now lacks row {missing[0]}: restore limit=, or choose another out="
            )

    def _regrade(self, directory: Path, labels: list[str]) -> None:
        totals: Counter[str] = Counter()

        def regrade_all(records: Records) -> Iterator[dict[str, Any]]:
            for stored in records:
                if stored.get("grader") == self._grader_id:
                    yield stored
                    continue
                record = self._solver.regrade(stored, self._problems[stored["number"]])
                changed_count = count_changed_verdicts(stored, record)
                totals["changed"] += changed_count
                if changed_count and stored["used_reference"]:  # the old verdicts shaped this tree
                    totals["discarded"] += 1
                else:
                    yield record

        results_path = directory / "results.json"
        back_up_file(directory, results_path, self._grader_id)
        results_path.unlink(missing_ok=True)
        for label in labels:
            records = Records(directory, label)
            back_up_file(directory, records.path, self._grader_id)
            records.replace(regrade_all(records))
        message = f"Graded the stored trees again, since the grader has changed: {totals['changed']:,} verdicts differ."
        if totals["discarded"]:
            message += f" Those verdicts guided {totals['discarded']:,} searches, which are repeated."
        message += f" The earlier files are in {get_backup_directory(directory, self._grader_id)}."
        Progress(quiet=not totals["changed"]).say(printable(message))

    def _warn_of_failure(self, record: dict[str, Any], progress: Progress) -> None:
        failed_before = self._failures
        self._judged += record["leaves"] - record["truncated_leaves"]
        self._failures += record["verifier_failures"]
        cause = next((branch["failure"] for branch in record["branches"] if branch.get("failure")), None)
        if cause and self._failures == self._judged >= _FAILURES_IN_A_ROW:
            raise LightsearchError(
                printable(f"the verifier failed on all of the first {self._judged} responses: {cause}")
            )
        if cause and not failed_before:
            progress.say(printable(f"The verifier failed on row {record['number']}, and is counted from here: {cause}"))

    def search(self, folder: os.PathLike[str], label: str, policy: SequencePolicy, progress: Progress) -> None:
        done, records, total = self.done[label], Records(folder, label), len(self._task.problems)
        left = [problem for problem in self._task.problems if problem.number not in done]
        if not left:
            return
        self._solver.warm_up(policy, left[0])
        began = latest = time.monotonic()
        progress.show(1 - len(left) / total, [f"{label}: {total - len(left):,} of {total:,} problems"])
        tokens = 0
        for count, record in enumerate(self._solver.records(policy, left), 1):
            now, tokens = time.monotonic(), tokens + record["tokens"]
            record["seconds"], latest = round(now - latest, 4), now
            records.append(record)
            done[record["number"]] = brief(record)
            self._warn_of_failure(record, progress)
            finished = total - len(left) + count
            status = f"{label}: {finished:,} of {total:,} problems, {tokens:,} tokens in {clock(now - began)}"
            progress.show(finished / total, [status])

    def _whole_chains(self, policy: SequencePolicy) -> int:
        """How many first leaves are independent samples that the budget was sure to cover, long or short."""
        tokens = self._config.budget.tokens or 2**62
        return min(policy.chains, tokens // self._config.max_tokens) if type(policy) is Chains else 0

    def results(self, policies: dict[str, SequencePolicy]) -> dict[str, dict[str, Any]]:
        numbers = [problem.number or 0 for problem in self._task.problems]
        records = {label: [self.done[label][number] for number in numbers] for label in policies}
        first = next(iter(policies))
        results = {
            label: summarise(records[label], None if label == first else records[first], self._whole_chains(policy))
            for label, policy in policies.items()
        }
        if self._config.prompt is not None:
            for label, (record,) in records.items():
                results[label] |= {"answer": record["answer"], "response": record["response"]}
        return results

"""The one on-policy loop: search some problems, credit their tokens, learn."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from lightsearch.errors import InputError, LightsearchError
from lightsearch.games import ReasoningTask
from lightsearch.mcts import Chains, Confidence, SequencePolicy
from lightsearch.reasoning.grading import CHANGED_ROW_ADVICE, Grader, fingerprint
from lightsearch.reasoning.parts import drop_faulty, prompt_faults
from lightsearch.reasoning.records import Records
from lightsearch.reasoning.regrading import get_backup_directory
from lightsearch.runs.progress import Progress, printable
from lightsearch.scaling.rollouts import RolloutWorkers
from lightsearch.tuning.collection import Collector, Group
from lightsearch.tuning.config import TuningConfig
from lightsearch.tuning.credit import Credit
from lightsearch.tuning.curriculum import Curriculum
from lightsearch.tuning.held_out import measure
from lightsearch.tuning.learner import PolicyLearner, divergence
from lightsearch.tuning.model_directory import write_model
from lightsearch.tuning.regrading import regrade_trees, remove_graded_metrics
from lightsearch.tuning.tally import Tally
from lightsearch.tuning.weights import Trainee
from lightsearch.world_models.language.loading import TRAINED
from lightsearch.world_models.language.packing import WeightedPath

_KL_RESPONSES = 16
_IDLE_STEPS_BEFORE_A_NOTICE = 5


class _PendingRegrade(NamedTuple):
    """What `restore` found in the checkpoint of another grader. metrics_size: bytes of metrics.jsonl at that point."""

    metrics_size: int
    has_changed_verdicts: bool


class Tuner:
    """A `Trainer`. A step is one batch of problems, searched and learned from."""

    owes_updates = False

    def __init__(
        self,
        config: TuningConfig,
        start: tuple[Any, Any],
        tasks: tuple[ReasoningTask, ReasoningTask],
        policy: SequencePolicy,
        credit: Credit,
        workers: RolloutWorkers | None = None,
    ) -> None:
        (network, self._tokenizer), (training, self._held_out) = start, tasks
        self.config, self.trainee = config, Trainee(config, network)
        self._sampler, self._workers = self.trainee.sampler(self._tokenizer), workers
        for task in tasks:
            drop_faulty(task, prompt_faults(task.problems, self._sampler), config.skip_bad_rows)
        rows = "".join(fingerprint(problem) for task in tasks for problem in task.problems)
        self._fingerprint = hashlib.sha256(rows.encode()).hexdigest()
        collector = workers.collector if workers else Collector
        self._collector, self._held_out_collector = (collector(self._sampler, task.verifier) for task in tasks)
        self._grader = Grader(self._sampler, training.verifier, Confidence(), "vote")
        self.curriculum = Curriculum(config, training.problems, self._collector, policy, credit)
        self.learner = PolicyLearner(self.trainee.packed, config.learner, config.loss, self.trainee.reference)
        self.steps = self._trees_size = self._kept_trees = self._trees = 0
        self._tally = Tally()
        self._looked: tuple[int, dict[str, Any]] = -1, {}
        self.before: dict[str, Any] = {}
        self._records: Records | None = None
        self._training_problems = training.problems
        self._pending_regrade: _PendingRegrade | None = None
        self._latest: dict[str, float] = {}
        self._news: dict[str, float] = {}

    def evaluate(self) -> dict[str, Any]:
        """On the held-out problems, with random numbers of its own."""
        temperature, seed = self.config.held_out.temperature, self.config.seed + self.steps
        return measure(self._held_out_collector, self._held_out.problems, temperature, seed)

    def _refresh(self) -> None:
        self._sampler.refresh()
        if self._workers:
            self._workers.publish(self.learner.weights)

    def _anchor_log_probabilities(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Those of the starting model's own responses under the weights as they are, and each one's share."""
        paths = [WeightedPath(np.array(tokens), np.ones((1, count))) for tokens, count in self._anchors]
        packs = self.trainee.packed.packs(paths, most_tokens=1)  # one path each, whatever `pack_tokens` is now
        counts = torch.from_numpy(np.concatenate([pack.weights[0] for pack in packs]))
        return torch.cat([self.trainee.packed.log_probabilities(pack) for pack in packs]).cpu(), counts / counts.sum()

    def begin(self) -> None:
        """Measure the starting model, and keep a few of its responses: KL from it then needs no second model."""
        trees = self._collector.search(Chains(chains=1), self._held_out.problems[:_KL_RESPONSES], self.config.seed)
        leaves = [tree.leaves[0] for tree in trees]
        self._anchors = [(np.append(leaf.prompt.tokens, leaf.tokens).tolist(), leaf.depth) for leaf in leaves]
        self._anchor_values = self._anchor_log_probabilities()[0]
        self.before = self.look()

    def look(self) -> dict[str, Any]:
        """Evaluate, once for each step, and put the figures into the next row of metrics."""
        if self._looked[0] != self.steps:
            figures, (values, shares) = self.evaluate(), self._anchor_log_probabilities()
            self._looked = self.steps, figures
            self._news = {f"held_out_{name}": figures[name] for name in ("accuracy", "answered", "length")}
            self._news["kl"] = float(shares @ divergence(values - self._anchor_values))
        return self._looked[1]

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def _regrade_history(self, directory: Path, label: str, pending: _PendingRegrade) -> None:
        """Grade the stored trees again. Unless all verdicts prove unchanged, discard what followed from them."""
        totals = regrade_trees(
            directory, label, self._kept_trees, self._training_problems, self._collector, self._grader
        )
        self._trees_size = Records(directory, label).path.stat().st_size
        if not pending.has_changed_verdicts and not totals["changed"] and totals["trees"] == self._trees:
            return
        self._tally.totals |= {name: totals[name] for name in ("correct_leaves", "verifier_failures")}
        self.curriculum.restore_screened_problems()
        remove_graded_metrics(directory, pending.metrics_size, self._grader.id)
        message = (
            f"The grader has changed, so the starting model, the cached solutions and the {totals['trees']:,} stored "
            f"trees were graded again: {totals['changed']:,} verdicts in those trees differ. The updates up to step "
            f"{self.steps:,} cannot be graded again, and their rewards and accuracies were moved to "
            f"{get_backup_directory(directory.resolve(), self._grader.id)}. "
            "For weights from one grader only, start a new run."
        )
        Progress(quiet=False).say(printable(message))

    def keep_trees_in(self, folder: os.PathLike[str]) -> None:
        label = next(iter(self.config.search))
        if self._pending_regrade:
            self._regrade_history(Path(folder), label, self._pending_regrade)
        self._records = Records(folder, label)
        self._records.truncate(self._trees_size)

    def _note(self, groups: list[Group]) -> None:
        kept = []
        for group in groups:
            self._tally.add(group)
            self._trees += 1
            if self._records and self._kept_trees < self.config.keep_trees * self._trees:
                kept.append(self._grader.record(group.tree, group.verdicts) | {"step": self.steps})
                self._kept_trees += 1
        if self._records and kept:
            self._trees_size = self._records.append(*kept)

    def iterate(self) -> None:
        began, count = time.monotonic(), self.config.learner.updates
        drawn, groups = self.curriculum.collect()
        searched = time.monotonic()
        batches = [
            {k: v for group in groups[first::count] for k, v in group.advantages.items()} for first in range(count)
        ]
        try:
            self.learner.learn(batches)
        except torch.OutOfMemoryError:
            raise LightsearchError(
                "the device ran out of memory: lower learner.pack_tokens or cache_megabytes, "
                "or set learner.checkpointing=true or learner.lora_rank"
            ) from None
        self._refresh()
        self.steps += 1
        self._tally.totals["search_seconds"] += searched - began
        self._tally.totals["learn_seconds"] += time.monotonic() - searched
        self._note(drawn)
        if self.steps == _IDLE_STEPS_BEFORE_A_NOTICE:
            self._tally.notify_if_idle(self.learner.updates, self.config.threshold)
        if self.config.held_out.every and self.steps % self.config.held_out.every == 0:
            self.look()

    def metrics(self) -> dict[str, float]:
        row, curriculum = self._tally.metrics(), self.curriculum
        row |= {"tokens": curriculum.tokens, "round": curriculum.round, "hard_problems": curriculum.hard_problems}
        row |= {"cached_problems": len(curriculum.solutions), "cache_hits": curriculum.cache_hits}
        if self._workers:
            row |= {"workers/count": self._workers.pool.count, "workers/replaced": self._workers.pool.replaced}
        row, self._news = row | self.learner.metrics() | self._news, {}
        self._latest |= row
        return row

    def status(self) -> list[str]:
        names = {"held_out_accuracy": "held-out accuracy", "reward": "reward", "length": "length", "entropy": "entropy"}
        figures = ", ".join(
            f"{title} {self._latest[name]:.3g}" for name, title in names.items() if name in self._latest
        )
        return [f"step {self.steps:,}, {self.curriculum.tokens:,} tokens", figures]

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "learner": self.learner.state(),
            "curriculum": self.curriculum.state(),
            "problems": self._fingerprint,
            "grader": self._grader.id,
            "trees": [self._trees_size, self._kept_trees, self._trees],
            "before": self.before,
            "totals": self._tally.totals,
            "anchors": [self._anchors, self._anchor_values],
        }

    def tidy(self, folder: Path) -> None:
        """The checkpoint is safe, so the model's folder may follow it."""
        write_model(folder / TRAINED, self.trainee.model, self._tokenizer)

    def restore(self, saved: dict[str, Any]) -> None:
        if saved["problems"] != self._fingerprint:
            raise InputError(
                f"the task's rows have changed, or are read differently, since this run began: {CHANGED_ROW_ADVICE}"
            )
        shapes = [
            {name: each.shape for name, each in part.items()}
            for part in (self.learner.weights, saved["learner"]["weights"])
        ]
        if shapes[0] != shapes[1]:
            raise InputError(f"{self.config.model} has changed since this run began, so it cannot go on")
        is_other_grader = saved.get("grader") != self._grader.id
        before = self.evaluate() if is_other_grader else saved["before"]  # the weights are still the starting model's
        self.learner.restore(saved.pop("learner"))
        self.curriculum.restore(saved["curriculum"])
        self.steps, self.before, self._tally.totals = saved["steps"], before, saved["totals"]
        self._trees_size, self._kept_trees, self._trees = saved["trees"]
        self._anchors, self._anchor_values = saved["anchors"]
        if is_other_grader:
            removed_count = self.curriculum.regrade_solutions()
            has_changed = any(before[name] != saved["before"][name] for name in ("accuracy", "mean_reward"))
            self._pending_regrade = _PendingRegrade(saved["metrics_size"], has_changed or removed_count > 0)
        self._refresh()

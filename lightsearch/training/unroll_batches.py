"""Batches for a world model: stored steps, each with what followed it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsearch.config.schema import Config
from lightsearch.devices.arrays import upload
from lightsearch.jit import Array
from lightsearch.training.gathering import Gatherer
from lightsearch.training.priorities import Priorities
from lightsearch.training.reanalysis import Reanalyser
from lightsearch.training.targets import unroll_targets
from lightsearch.world_models.inputs import Parts, as_records
from lightsearch.world_models.world_network import Task, WorldNetwork


class UnrollSampler:
    """Axes: K unroll steps, N samples."""

    def __init__(
        self,
        network: WorldNetwork,
        task: Task,
        gatherer: Gatherer,
        reanalyser: Reanalyser,
        config: Config,
        symmetries: tuple[Array, Array] | None,
        bfloat16: bool,
    ) -> None:
        self._gatherer, replay = gatherer, gatherer.replay
        self.network, self.task, self.replay, self.reanalyser = network, task, replay, reanalyser
        self.settings, self.learner, self.bfloat16 = config.model, config.learner, bfloat16
        self.priorities = Priorities(replay, config.model.priority)
        self._symmetries = symmetries if symmetries and config.learner.symmetries and len(symmetries[0]) > 1 else None
        self._rows_per_iteration = config.selfplay.moves  # reanalysis keeps its pace during the final updates
        self._rows = 0  # that the input statistics have seen
        self._blunder = math.inf  # read from the device between iterations only

    def refresh(self, rng: np.random.Generator) -> None:
        replay = self.replay
        self._blunder = self.settings.blunder * float(self.network.value_error) or math.inf
        rows = np.arange(max(self._rows, replay.first_row), replay.rows) % replay.capacity
        if len(rows):
            recent = np.arange(max(replay.rows - len(rows) - 1, replay.first_row), replay.rows) % replay.capacity
            records = as_records(replay.flat("observation")).reshape(replay.capacity, -1)
            self.network.inputs.observe(records[recent])
        self.priorities.errors[rows], self._rows = 0, replay.rows
        self.priorities.refresh(replay.oldest_with(self.task.frames), max(replay.rows - 1, 1))
        self.reanalyser.catch_up(len(rows) or self._rows_per_iteration, rng)

    def _horizons(self, times: Array) -> Array:
        """[N] how many rewards come before the value bootstraps; with 0, the target is the search's own value."""
        settings, replay = self.settings, self.replay
        horizons, ages = np.full(len(times), settings.td_steps), (replay.rows - times) * replay.games
        if settings.off_policy_steps:
            horizons = np.maximum(horizons - ages // settings.off_policy_steps, 1)
        if (
            settings.search_values
            and settings.reanalysis
            and replay.rows * replay.games >= settings.search_values_after
        ):
            horizons[ages > settings.search_values_age] = 0
        return horizons

    def targets(self, times: Array, games: Array) -> dict[str, Array]:
        """What followed the steps at rows of the run [N] and columns [N]; `Unroll` describes it."""
        settings, replay, fields = self.settings, self.replay, self.replay.fields
        values, has_state = np.zeros((2, settings.unroll + 1, len(times)), np.float32)
        rewards, has_step = np.zeros((2, settings.unroll, len(times)), np.float32)
        turns = np.zeros(rewards.shape, np.int64)
        steps = fields["reward"], fields["discount"], fields["value"], fields["regret"], fields["closing"]
        place = times, games, self._horizons(times), replay.rows
        unroll_targets(
            steps,
            *place,
            settings.discount,
            self._blunder,
            settings.value_prefix,
            values,
            rewards,
            turns,
            has_state,
            has_step,
        )
        path = (
            np.minimum(times + np.arange(len(values))[:, None], replay.rows - 1) % replay.capacity * replay.games
            + games
        )
        kind = np.float32 if self.task.continuous else np.int64
        return ({"slots": replay.flat("slots").take(path, 0).astype(kind, copy=False)} if "slots" in fields else {}) | {
            "step": path[0],
            "action": replay.flat("action")[path[:-1]].astype(kind),
            "policy": replay.flat("policy").take(path, 0),
            "legal": replay.flat("legal").take(path, 0),
            "value": values,
            "reward": rewards,
            "turn": turns,
            "has_state": has_state,
            "has_step": has_step,
        }

    def _reflect(self, steps: Array, batch: dict[str, Array], rng: np.random.Generator) -> Parts:
        """Show each sample under one of the game's symmetries, and return the observations at steps [N, F] so."""
        assert self._symmetries
        choices = rng.integers(len(self._symmetries[0]), size=len(steps))
        moves = self._symmetries[1][choices]
        for name in ("legal",) if "slots" in batch else ("legal", "policy"):
            batch[name] = np.take_along_axis(batch[name], moves[None], 2)
        renamed, samples = moves.argsort(1), np.arange(len(moves))
        batch["action"] = renamed[samples, batch["action"]]
        if "slots" in batch:
            batch["slots"] = renamed[samples[:, None], batch["slots"]]
        seen = self._gatherer.reordered(
            "observation", steps.ravel(), self._symmetries[0], choices.repeat(steps.shape[1])
        )
        return {name: seen.view(*steps.shape, *shape) for name, shape in self.task.shapes.items()}

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]:
        settings, correction = self.settings, self.settings.priority_correction
        if self.learner.schedule_steps:
            correction += (1 - correction) * min(self.replay.rows * self.replay.games / self.learner.schedule_steps, 1)
        times, games, weights = self.priorities.draw(rng, self.learner.batch, correction)
        batch = self.targets(times, games) | {"weight": weights}
        steps = self.replay.frame_steps(times, games, self.task.frames, settings.unroll)
        observations = self._reflect(steps, batch, rng) if self._symmetries else self._gatherer.observations(steps)
        return {name: torch.from_numpy(values) for name, values in batch.items()} | observations

    def sample_axis(self, name: str) -> int:
        return 0 if name in ("step", "weight", *self.task.shapes) else 1

    def learned(self, targets: dict[str, Tensor], values: Tensor) -> None:
        errors, weights, average = (values - targets["value"][0]).abs(), targets["weight"], self.network.value_error
        average.lerp_(upload((errors * weights).sum() / weights.sum(), average.device), 0.02)
        self.priorities.update(targets["step"].numpy(), errors.numpy())

    def save(self) -> dict[str, Any]:
        return {"rows": self._rows, "cursor": self.reanalyser.cursor, "owed": self.reanalyser.owed}

    def restore(self, state: dict[str, Any]) -> None:
        self._rows, self.reanalyser.cursor, self.reanalyser.owed = state["rows"], state["cursor"], state["owed"]

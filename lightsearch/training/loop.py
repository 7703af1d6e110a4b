"""The one loop: collect, store, sample, learn."""

import dataclasses
import math
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.config.code import Code, is_reference
from lightsearch.config.parts import (
    build_environments,
    build_model,
    build_network,
    build_policy,
    build_problem,
    build_terms,
    seeded,
)
from lightsearch.config.schema import Config
from lightsearch.devices.placement import place
from lightsearch.errors import InputError, if_memory_runs_out
from lightsearch.games import Environments, Rules
from lightsearch.runs.threads import torch_threads
from lightsearch.scaling.team import current_team
from lightsearch.training.alphazero import AlphaZeroObjective
from lightsearch.training.gathering import DeviceGatherer, Gatherer
from lightsearch.training.learner import Learner, Objective
from lightsearch.training.playing import build_collector, cooled, with_stopwatch
from lightsearch.training.reanalysis import Reanalyser
from lightsearch.training.replay import ReplayBuffer
from lightsearch.training.stochastic import StochasticObjective
from lightsearch.training.strength import EPISODES, LadderMeter, ReturnMeter, StrengthMeter
from lightsearch.training.terms import Terms
from lightsearch.training.timing import Stopwatch
from lightsearch.training.unrolled import UnrolledObjective
from lightsearch.world_models import WorldNetwork
from lightsearch.world_models.frozen import uses_bfloat16

_MOST_INPUTS_PER_BATCH = 2**30  # 4 GiB in float32
_ACTIVITIES = ("search", "network", "environment", "reanalysis", "learning", "evaluation")


class TrainingLoop:
    """Weights, and with them the cache, change only between iterations. So a checkpoint there misses nothing."""

    def __init__(self, config: Config, code: Code) -> None:
        self.config, self.rng, self.stopwatch = config, np.random.default_rng(config.seed), Stopwatch()
        if config.learner.batch % (learners := current_team().size):
            raise InputError(f"learner.batch={config.learner.batch} cannot be shared equally by {learners} learners")
        if (config.workers or 0) > config.selfplay.games:
            raise InputError(f"{config.workers} workers share selfplay.games={config.selfplay.games}: raise that")
        self._code, own = code, config
        if config.backend.name == "ray":  # this collector then only keeps the counts
            own = dataclasses.replace(config, selfplay=dataclasses.replace(config.selfplay, games=2))
        self.workers: Any = None
        self.problem = problem = build_problem(config, code, own.selfplay.games)
        self.placement = placement = place(config.device, config.resident)
        network, device = build_network(config, problem, code), placement.device
        bfloat16, play = uses_bfloat16(config.precision, device), build_policy("play", config.play, code)
        self.model = build_model(config, problem, network, placement, config.precision, config.selfplay.cache_megabytes)
        self._policy = build_policy("search", config.search, code)
        timed_problem, timed_model = with_stopwatch(problem, self.model, self.stopwatch)
        self.collector = build_collector(own, timed_problem, self._policy, timed_model, self.rng)
        self.replay = ReplayBuffer(self.collector.fields, config.selfplay.games, config.replay)
        # The user's Python may do something else in each update, which a graph would miss.
        is_ours = not config.losses and not any(is_reference(str(each)) for each in config.network.values())
        terms = Terms(build_terms(config, network, problem, code))
        self.learner = Learner(network, terms, config.learner, device, bfloat16, placement.resident and is_ours)
        # Other learners are sent their batches through the host.
        gatherer = (
            DeviceGatherer(self.replay, device) if placement.resident and learners == 1 else Gatherer(self.replay)
        )

        self.objective: Objective
        if isinstance(network, WorldNetwork):
            self.objective = self._build_unrolled_objective(network, gatherer, bfloat16)
        else:
            assert isinstance(problem, Rules)
            self.objective = AlphaZeroObjective(problem, gatherer, config.learner, bfloat16)

        self.strength: StrengthMeter
        measured = build_model(config, problem, network, placement, config.precision, cache_megabytes=1)
        if isinstance(problem, Rules):
            self.strength = LadderMeter(measured, config.strength_share, problem)
        else:
            self.strength = ReturnMeter(
                measured, config.strength_share, play, lambda: build_environments(config, code, EPISODES)
            )
        self._latest: dict[str, float] = {}

    def _build_unrolled_objective(self, network: WorldNetwork, gatherer: Gatherer, bfloat16: bool) -> Objective:
        config, task, replay = self.config, network.task, self.replay
        if replay.capacity < (needed := task.frames + config.model.unroll + config.selfplay.moves + 2):
            raise InputError(
                f"the replay buffer holds {replay.capacity} steps of each game, but needs {needed}: "
                "raise replay.steps or replay.megabytes, or lower selfplay.games"
            )
        inputs = (task.frames + config.model.unroll) * sum(map(math.prod, task.shapes.values())) // task.frames
        inputs += 4 * (config.model.unroll + 1) * task.action_inputs
        if (largest := _MOST_INPUTS_PER_BATCH // inputs) < config.learner.batch:
            sizes = f"observations of {task.shapes} and {task.num_actions:,} actions"
            raise InputError(f"with {sizes}, learner.batch must be at most {largest:,}")
        replay.shortest_window = max(replay.shortest_window, needed)
        is_local = config.backend.name == "local"
        roots, on_gpu = gatherer if is_local else Gatherer(replay), is_local and self.placement.device.type != "cpu"
        reanalyser = Reanalyser(roots, self._policy, self.model, task.frames, config.model.reanalysis, on_gpu)
        symmetries = self.problem.symmetries if isinstance(self.problem, Rules) else None
        objective = StochasticObjective if task.codes else UnrolledObjective
        return objective(network, task, gatherer, reanalyser, config, symmetries, bfloat16)

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def whereabouts(self) -> str:
        if self.config.backend.name == "ray":
            return f"the learner on {self.placement.name}, workers on {'GPUs' if self.config.backend.gpus else 'CPUs'}"
        return self.placement.describe(self.model)

    @property
    def _learned_steps(self) -> int:
        return int(self.steps * self.config.selfplay.full_share)

    @property
    def owes_updates(self) -> bool:
        return self.learner.owed(self._learned_steps) > 0

    def spread_out(self) -> None:
        """Start the workers, and call in the other learners, if the run has any."""
        config, team = self.config, current_team()
        if config.backend.name == "ray":
            from lightsearch.scaling.games import GameWorkers

            reanalyser, seed = getattr(self.objective, "reanalyser", None), int(self.rng.integers(2**63))
            self.workers = GameWorkers(config, self._code, self.collector, self.replay, reanalyser, seed)
        if team.size > 1:
            team.recruit(self._code, partial(_follow, config, self._code), self.learner.save())
            self.learner.join(team)

    def collect(self, moves: int) -> None:
        if self.workers:
            self.workers.collect(self.learner, moves)
            return
        self.model.load(self.learner.average)
        self.collector.policy = cooled(self._policy, self.config, self.steps)
        for _ in range(moves):
            self.replay.add(**self.collector.step())

    def iterate(self) -> None:
        searching = "lower selfplay.games or search.simulations"
        stored = ", replay.steps or replay.megabytes" if self.placement.resident else ""
        with self.stopwatch.timing("search"), if_memory_runs_out(searching):
            self.collect(0 if self.owes_updates else self.config.selfplay.moves)
        refreshing = "reanalysis" if self.config.model.reanalysis else "learning"
        with self.stopwatch.timing(refreshing), if_memory_runs_out(f"lower search.simulations{stored}"):
            self.objective.refresh(self.rng)
        with self.stopwatch.timing("learning"), if_memory_runs_out(f"lower learner.batch{stored}"):
            self.learner.catch_up(self.objective, self._learned_steps, self.rng)
        with self.stopwatch.timing("evaluation"), if_memory_runs_out("lower play.simulations, or set strength_share=0"):
            self.strength.advance(self.learner.average, self.steps)

    def metrics(self) -> dict[str, float]:
        row: dict[str, float] = {"games": self.collector.games, "updates": self.learner.updates}
        row |= {f"loss/{name}": float(np.mean(values)) for name, values in self.learner.recent_losses.items()}
        if self.collector.finished:
            row["selfplay/return"], row["selfplay/length"] = np.mean(self.collector.finished, 0).tolist()
        if best := self.collector.best.record:
            row["selfplay/best_return"] = best["return"]
        if self.workers:
            row |= self.workers.metrics()
        elif (evaluator := getattr(self.model, "evaluator", None)) and evaluator.requests:
            row["selfplay/evaluations_saved"] = 1 - evaluator.computed / evaluator.requests
        row |= {f"seconds/{name}": round(self.stopwatch.seconds[name], 3) for name in _ACTIVITIES}
        row |= self.strength.metrics
        for recent in (self.learner.recent_losses, self.collector.finished, self.strength.metrics):
            recent.clear()
        self._latest |= row
        return row

    def status(self) -> list[str]:
        losses = [f"{key[5:]} {value:.3f}" for key, value in self._latest.items() if key.startswith("loss/")]
        seconds = {name: spent for name in _ACTIVITIES if (spent := self.stopwatch.seconds[name])}
        recent = (
            f", recent return {self._latest['selfplay/return']:.4g}"
            if self.problem.players == 1 and "selfplay/return" in self._latest
            else ""
        )
        return [
            f"{self.collector.games:,} games, {self.steps:,} steps, {self.learner.updates:,} updates{recent}",
            f"strength: {self.strength.format_status(self.steps)}",
            f"loss: {', '.join(losses) or 'none yet'}",
            "time: " + ", ".join(f"{name} {spent / sum(seconds.values()):.0%}" for name, spent in seconds.items()),
        ]

    def save(self, folder: Path) -> dict[str, Any]:
        self.collector.best.write(folder)
        return {
            "best": self.collector.best.record,
            "weights": self.learner.average,
            "learner": self.learner.save(),
            "collector": {"steps": self.steps, "games": self.collector.games}
            | ({} if self.workers else self.collector.save()),
            "objective": self.objective.save(),
            "replay": self.replay.save(folder),
            "rng": self.rng.bit_generator.state,
            "seconds_by_activity": dict(self.stopwatch.seconds),
            "strength": (self.strength.rung, self.strength.summary),
        }

    def tidy(self, folder: Path) -> None:
        self.replay.tidy(folder)

    def restore(self, folder: Path, saved: dict[str, Any]) -> str | None:
        """Returns what the user should know, if the resume is not exact."""
        self.strength.rung, self.strength.summary = saved["strength"]
        self.learner.restore(saved["learner"], saved["weights"])
        self.collector.best.record, games = saved["best"], saved["collector"]
        self.collector.steps, self.collector.games = games.pop("steps"), games.pop("games")
        self.objective.restore(saved["objective"])
        self.replay.restore(folder, saved["replay"])
        if games and self.config.backend.name == "local":
            notice = self.collector.restore(games)
        else:
            notice = "Games on workers are not stored, so those in progress start anew; their steps are kept."
            self.replay.cut(slice(None))
        self.stopwatch.seconds.update(saved["seconds_by_activity"])
        self.rng.bit_generator.state = saved["rng"]
        return notice

    def close(self) -> None:
        if self.workers:
            self.workers.pool.close()
        self.strength.close()
        if isinstance(self.problem, Environments):
            self.problem.close()


def _follow(config: Config, code: Code, state: dict[str, Any]) -> None:
    """A further learner: it builds the same parts, and uses only the loss and the optimisers."""
    team, config.workers, config.selfplay.games = current_team(), None, 1
    with closing(TrainingLoop(config, code)) as loop, torch_threads(config.threads), seeded(config.seed + team.rank):
        loop.learner.restore(state, {})
        loop.learner.join(team)
        for message in team.messages():
            loop.learner.learn(loop.objective, *message)

"""`lightsearch.evaluate`: a match or some episodes, summed up."""

import warnings
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.agent import Agent, EnvironmentAgent, load
from lightsearch.config.code import code_for
from lightsearch.config.schema import assigned, within
from lightsearch.errors import InputError, if_memory_runs_out
from lightsearch.evaluation.episodes import play_episodes
from lightsearch.evaluation.intervals import mean_interval
from lightsearch.evaluation.match import play_match
from lightsearch.evaluation.players import Player, SearchPlayer, baseline, is_baseline
from lightsearch.games.atari import AtariEnvironments
from lightsearch.games.atari_scores import human_normalised
from lightsearch.jit import Array
from lightsearch.runs.folder import kind_of

_EPISODES_AT_ONCE = 50


@dataclass
class EvalSettings:
    episodes: int | None = within(None, 1, 10**6)
    opponent: str | None = None
    simulations: int | None = within(None, 0, 2**24)
    prove: bool | None = None
    opening: int | None = within(None, 0, 1000)
    seed: int = within(0, 0, 2**63 - 1)
    device: str = "auto"
    code: str | None = None


def _as_player(agent: Agent, settings: EvalSettings) -> SearchPlayer:
    return SearchPlayer(agent.policy_with(settings.prove), agent.model, settings.simulations)


def _opponent(opponent: Any, agent: Agent, settings: EvalSettings, code: Any) -> Player:
    if isinstance(opponent, str) and is_baseline(opponent):
        return baseline(opponent, agent.rules)
    if isinstance(opponent, str) and not Path(opponent).expanduser().exists():
        raise InputError(f"opponent {opponent!r} is neither 'random', 'mcts:N' nor the folder of a run")
    rival = opponent if isinstance(opponent, Agent) else load(opponent, code=code, device=settings.device)
    if not isinstance(rival, Agent):
        raise InputError(f"the opponent plays {rival.config.env}, not {agent.rules.name}")
    ours, theirs = ((a.rules.name, a.rules.observation_shape, a.config.env_args) for a in (agent, rival))
    if ours != theirs:
        raise InputError(f"the opponent plays {theirs[0]} {theirs[2] or ''}, not {ours[0]} {ours[2] or ''}".strip())
    return _as_player(rival, settings)


def _tally(points: Array) -> dict[str, Any]:
    return {name: int((points == value).sum()) for name, value in (("wins", 1), ("draws", 0.5), ("losses", 0))}


def _evaluate_episodes(agent: EnvironmentAgent, settings: EvalSettings) -> dict[str, Any]:
    is_atari = agent.config.env.startswith("atari:")
    episodes, player = (
        settings.episodes or (32 if is_atari else 100),
        SearchPlayer(agent.policy, agent.model, settings.simulations),
    )
    with closing(agent.environments(min(episodes, _EPISODES_AT_ONCE))) as environments:
        if environments.normalises_observations:
            warnings.warn("this run stored no statistics for its NormalizeObservation: they start afresh", stacklevel=1)
        results = play_episodes(environments, player, episodes, settings.seed)
    report = {
        "episodes": episodes,
        "simulations": settings.simulations,
        "mean_return": results.mean_return,
        "return_interval": mean_interval(np.array(results.returns), episodes),
        "mean_length": float(np.mean(results.lengths)),
        "cut_off": results.cut_off,
        "device": agent.whereabouts,
    }
    if isinstance(environments, AtariEnvironments):
        is_comparable = environments.protocol.has_benchmark_length
        report["human_normalised"] = human_normalised(environments.name, results.mean_return) if is_comparable else None
    return report | {"returns": results.returns}


@if_memory_runs_out("lower episodes or simulations")
def evaluate(run: Any, /, *, opponent: Any = None, code: Any = None, **options: Any) -> dict[str, Any]:
    """Play a run's last checkpoint, or an `Agent`, on fresh seeds. `options` are those of `lightsearch eval`.

    opponent: "random", "mcts:N", another run or an `Agent`. Default: mcts:1000 in a compiled game, else mcts:100.
    """
    if (kind := kind_of(run)) == "reasoning":
        raise InputError(f"{run} is a run of `reason`, which trains nothing: `lightsearch resume` shows its table")
    if kind == "tuning":
        options |= {} if opponent is None else {"opponent": opponent}
        return import_module("lightsearch.tuning.api").evaluate(Path(run).expanduser(), code_for(run, code), options)
    settings = assigned(EvalSettings(), options)
    agent = run if isinstance(run, Agent | EnvironmentAgent) else load(run, code=code, device=settings.device)
    if settings.simulations is None:
        settings.simulations = agent.policy.simulations  # for a rival too
    if isinstance(agent, EnvironmentAgent):
        if any(option is not None for option in (opponent, settings.prove, settings.opening)):
            raise InputError(f"opponent, prove and opening are for games, and {agent.config.env} is an environment")
        return _evaluate_episodes(agent, settings)
    settings.episodes = settings.episodes or 200
    rules, player = agent.rules, _as_player(agent, settings)
    if rules.players == 1 and opponent is not None:
        raise InputError(f"{rules.name} is a game for one, so it takes no opponent")
    if rules.players == 2 and opponent is None:
        opponent = "mcts:1000" if rules.compiled else "mcts:100"
    rival = None if opponent is None else _opponent(opponent, agent, settings, code)
    result = play_match(rules, player, rival, settings.episodes, settings.seed, settings.opening)

    report: dict[str, Any] = {
        "episodes": settings.episodes,
        "distinct_games": result.distinct_games,
        "opening": result.opening,
        "device": agent.whereabouts,
        "simulations": settings.simulations,
        "prove": getattr(player.policy, "prove", None) and not agent.config.model.learned,
        "mean_return": result.mean_return,
        "return_interval": result.return_interval(rules.return_range),
    }
    if rival:
        report["opponent"] = opponent.config.name if isinstance(opponent, Agent) else str(opponent)
        report |= {"score": result.score, "score_interval": result.score_interval}
        first, second = (_tally(result.points[result.seats == seat]) for seat in (0, 1))
        report |= _tally(result.points) | {"first_seat": first, "second_seat": second}
    return report | {"returns": (result.returns + 0.0).tolist()}

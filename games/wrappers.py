"""Inspect an environment's chain of Gymnasium wrappers."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from lightsearch.errors import InputError
from lightsearch.games.environments import DEFAULT_MAX_STEPS


def iterate_layers(env: gymnasium.Env) -> Iterator[Any]:
    """Yield `env` and each environment that it wraps, outermost first."""
    yield env
    while isinstance(env, gymnasium.Wrapper):
        env = env.env
        yield env


def has_base_class(instance: object, package: str, *class_names: str) -> bool:
    """`isinstance` for the classes of a package that need not be installed."""
    bases = type(instance).__mro__
    return any(base.__module__.partition(".")[0] == package and base.__name__ in class_names for base in bases)


def get_effective_action_space(env: gymnasium.Env) -> gymnasium.Space:
    """Return the action space; under `ClipAction`, which reports infinite bounds, the one that it clips to."""
    for layer in iterate_layers(env):
        if isinstance(layer, wrappers.ClipAction):
            continue
        transforms_actions = isinstance(layer, gymnasium.ActionWrapper) and not isinstance(layer, wrappers.StickyAction)
        if transforms_actions or layer is env.unwrapped or layer.action_space != layer.env.action_space:
            break
    return layer.action_space


def find_step_limit(env: gymnasium.Env) -> int | None:
    """Return the number of steps within which the environment ends every episode itself, if it states one."""
    limits = [env.spec and env.spec.max_episode_steps]
    for layer in iterate_layers(env):
        if isinstance(layer, wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        elif has_base_class(layer, "minigrid", "MiniGridEnv"):
            limits.append(max(layer.max_steps, DEFAULT_MAX_STEPS))  # BabyAI sets it anew in each episode
        elif has_base_class(layer, "ale_py", "AtariEnv"):
            frame_skip = min(layer._frameskip) if isinstance(layer._frameskip, tuple) else layer._frameskip
            limits.append(-(-layer.ale.getInt("max_num_frames_per_episode") // frame_skip))
    # Each layer enforces its own limit, so the largest never ends an episode early.
    return max((limit for limit in limits if limit), default=None)


def normalises_observations(env: gymnasium.Env) -> bool:
    """Return whether a `NormalizeObservation` wrapper is updating its statistics."""
    layers = iterate_layers(env)
    return any(isinstance(layer, wrappers.NormalizeObservation) and layer.update_running_mean for layer in layers)


def require_stationary_observations(env: gymnasium.Env, name: str) -> None:
    if normalises_observations(env):
        raise InputError(
            f"{name} uses NormalizeObservation, whose statistics start afresh in each copy of the environment, so "
            "eval and act() would see other numbers than training did. Remove it, and any wrapper that clips its "
            "output: lightsearch standardises observations itself, and stores the statistics with the agent"
        )

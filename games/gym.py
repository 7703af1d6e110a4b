"""Gymnasium's environments, by id or from a factory."""

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np

from lightsearch.errors import InputError, describe, require_whole, unknown
from lightsearch.extras import create_missing_extra_error, import_optional
from lightsearch.games.actions import MASK_KEYS, ActionCodec, find_mask, is_very_large, require_usable_bounds
from lightsearch.games.atari import find_rom
from lightsearch.games.environments import DEFAULT_MAX_STEPS, Environments
from lightsearch.games.minigrid_spaces import get_minigrid_overrides, get_version_1_overrides
from lightsearch.games.raw_rewards import attach_raw_reward_recorder
from lightsearch.games.spaces import ENV_VERSION, ObservationCodec
from lightsearch.games.wrappers import (
    find_step_limit,
    get_effective_action_space,
    normalises_observations,
    require_stationary_observations,
)
from lightsearch.jit import Array
from lightsearch.signatures import get_signature

# The ids that a package registers when it is imported: prefix -> (module, our extra).
_REGISTRARS = {
    "MiniGrid-": ("minigrid", "minigrid"),
    "BabyAI-": ("minigrid", "minigrid"),
    "ALE/": ("ale_py", "atari"),
    "dm_control/": ("shimmy.dm_control_compatibility", "dmc"),
}
_SIMULATORS = {"Box2D": "box2d", "MuJoCo": "mujoco"}  # as Gymnasium's errors name them -> our extra


def _register(name: str) -> None:
    """Import the package that registers the id `name`, if it is a known one."""
    for prefix, (module, extra) in _REGISTRARS.items():
        if name.startswith(prefix):
            import_optional(module, extra, name)
    if name not in gymnasium.registry:  # ale-py's older ids, such as Pong-v4, have no prefix
        if find_spec("ale_py"):
            import_module("ale_py")
        elif re.fullmatch(r"[A-Za-z]+(NoFrameskip-v[04]|-v4)", name):
            raise create_missing_extra_error("atari", f"{name}, if it is an Atari game,")


def _make(name: str, **arguments: Any) -> gymnasium.Env:
    _register(name)
    entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
    if "game" in arguments and str(entry_point).startswith("ale_py."):
        arguments["game"] = find_rom(str(arguments["game"]))
    try:
        return gymnasium.make(name, **{"disable_env_checker": True} | arguments)
    except gymnasium.error.UnregisteredEnv:
        raise unknown("Gymnasium environment", name, gymnasium.registry) from None
    except gymnasium.error.DependencyNotInstalled as error:
        extras = [extra for simulator, extra in _SIMULATORS.items() if simulator in str(error)]
        if extras:
            raise create_missing_extra_error(extras[0], name) from None
        raise InputError(f"{name} needs another package: {error}") from None
    except (gymnasium.error.Error, TypeError, ImportError) as error:
        raise InputError(f"{name} cannot be built: {error}") from None
    except Exception as error:  # whatever the environment raises for its arguments
        raise InputError(describe(error, f"building {name} with {arguments}")) from error


def split_repeat(factory: Any, arguments: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """The factory's arguments, and `action_repeat` unless that is one of them."""
    if "action_repeat" not in arguments or (callable(factory) and "action_repeat" in get_signature(factory).parameters):
        return arguments, 1
    arguments = dict(arguments)
    require_whole("env_args.action_repeat", repeat := arguments.pop("action_repeat"), 1)
    return arguments, repeat


class GymEnvironments(Environments):
    def __init__(
        self,
        factory: str | Callable[..., Any],
        arguments: dict[str, Any],
        count: int,
        frames: int | None,
        max_steps: int | None,
        render: bool,
        version: int = ENV_VERSION,
    ) -> None:
        """factory: an id, or what builds one environment from `arguments`."""
        self.name = factory if isinstance(factory, str) else getattr(factory, "__name__", "the environment")
        if render and (isinstance(factory, str) or "render_mode" in get_signature(factory).parameters):
            arguments = arguments | {"render_mode": "rgb_array"}
        arguments, repeat = split_repeat(factory, arguments)
        if max_steps and isinstance(factory, str):
            arguments = {"max_episode_steps": max_steps * repeat} | arguments
        build = partial(_make, factory) if isinstance(factory, str) else factory
        self.envs = [build(**arguments) for _ in range(count)]
        self.envs = [gymnasium.wrappers.RepeatAction(env, repeat) if repeat > 1 else env for env in self.envs]
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise InputError(f"{self.name} must build a new environment each time that it is called")
        env = self.envs[0]
        if render and env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ()):
            env.unwrapped.render_mode = "rgb_array"
        self.frames_per_second = (env.metadata.get("render_fps") or 30) / repeat
        limit = max_steps or find_step_limit(env) or DEFAULT_MAX_STEPS
        self.normalises_observations = normalises_observations(env)
        self.has_mask_method = env.has_wrapper_attr("action_masks")
        if version == 1 and env.action_space != env.unwrapped.action_space:  # the mask may be for the inner actions
            self.has_mask_method = False
        recorders = map(attach_raw_reward_recorder, self.envs)
        self._recorders = [recorder for recorder in recorders if recorder]
        self._wrapped_rewards = np.zeros(0)  # of the latest step
        super().__init__(
            count, self._build_observation_codec(version), self._build_action_codec(version), frames, limit
        )

    def _build_observation_codec(self, version: int) -> ObservationCodec:
        env = self.envs[0]
        if version == 1:
            return ObservationCodec(env.observation_space, get_version_1_overrides(env.observation_space), version)
        require_stationary_observations(env, self.name)
        return ObservationCodec(env.observation_space, get_minigrid_overrides(env), version)

    def _build_action_codec(self, version: int) -> ActionCodec:
        space = get_effective_action_space(self.envs[0])
        if version > 1:
            require_usable_bounds(space)
        if not is_very_large(space):
            return ActionCodec(space)
        observation, info = self._ask(0, "reset", 2, seed=0)
        masked = find_mask(observation, info, MASK_KEYS[:1] if version == 1 else MASK_KEYS) is not None
        if version == 1 and not masked:  # its policy is over digits, which a mask cannot restrict
            self.has_mask_method = False
        return ActionCodec(space, masked or self.has_mask_method)

    def _query_mask_method(self, row: int) -> Any:
        """Return the result of sb3-contrib's `action_masks()`, which may also be a property."""
        try:
            mask = self.envs[row].get_wrapper_attr("action_masks")
            return mask() if callable(mask) else mask
        except Exception as error:  # whatever the user's code raises
            raise InputError(describe(error, f"{self.name}'s action_masks()")) from error

    def _write_mask(self, row: int, mask: Any, terminated: bool = False, truncated: bool = False) -> None:
        """mask: from the observation or `info`. An action must be allowed by that and by `action_masks()`."""
        self.legal[row] = self.actions.read_mask(mask)
        if terminated:
            return
        if self.has_mask_method:
            method_mask = self._query_mask_method(row)
            self.legal[row] &= np.asarray(self.actions.read_mask(method_mask), np.bool_)
            mask = method_mask if mask is None else mask
        self.has_given_mask |= mask is not None
        self.has_omitted_mask |= mask is None and not truncated

    def _ask(self, row: int, method: str, length: int, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        try:
            output = getattr(self.envs[row], method)(*arguments, **options)
        except Exception as error:  # whatever the user's code raises
            raise InputError(describe(error, f"{self.name}'s {method}()")) from error
        if not isinstance(output, tuple) or len(output) != length or not isinstance(output[-1], dict):
            middle = "reward, terminated, truncated, " * (method == "step")
            raise InputError(f"{self.name}'s {method}() must return (observation, {middle}info), with info a dict")
        return output

    def _call(self, row: int, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        output = self._ask(row, *arguments, **options)
        self.codec.write(output[0], self._newest[row])
        return output

    def _reset(self, rows: Array, seeds: Array) -> None:
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            self._write_mask(row, find_mask(*self._call(row, "reset", 2, seed=seed)))

    def _step(self, rows: Array, actions: Array) -> tuple[Array, Array, Array]:
        outcomes = np.empty((len(rows), 3))
        for recorder in self._recorders:
            recorder.reward_sum = 0.0
        decoded = self.actions.split(self.actions.decode(actions))
        for outcome, row, action in zip(outcomes, rows.tolist(), decoded, strict=True):
            observation, *output, info = self._call(row, "step", 5, action)
            try:
                outcome[:] = float(np.asarray(output[0]).item()), bool(output[1]), bool(output[2])
            except TypeError, ValueError:
                raise InputError(f"{self.name}'s reward and endings must be single numbers, not {output}") from None
            self._write_mask(row, find_mask(observation, info), bool(output[1]), bool(output[2]))
        self._wrapped_rewards = rewards = outcomes[:, 0]
        if self._recorders:
            self._require_finite(rewards)
            rewards = np.array([self._recorders[row].reward_sum for row in rows.tolist()])
        return rewards, outcomes[:, 1] != 0, outcomes[:, 2] != 0

    def _as_learned(self, rows: Array, rewards: Array, terminated: Array) -> tuple[Array, Array]:
        return self._wrapped_rewards, terminated

    def save(self) -> dict[str, Any]:
        return super().save() | {"reward_statistics": [recorder.save_statistics() for recorder in self._recorders]}

    def restore(self, state: dict[str, Any]) -> int:
        diverged_count = super().restore(state)
        for recorder, statistics in zip(self._recorders, state.get("reward_statistics", ()), strict=False):
            recorder.restore_statistics(statistics)
        return diverged_count

    def render(self) -> Array:
        try:
            picture: Any = self.envs[0].render() if self.envs[0].render_mode == "rgb_array" else None
        except gymnasium.error.DependencyNotInstalled:
            raise create_missing_extra_error("video", f"rendering {self.name}") from None
        except Exception as error:  # whatever the user's code raises
            raise InputError(describe(error, f"{self.name}'s render()")) from error
        if (picture := np.asarray(picture)).shape[2:] != (3,) or picture.dtype.kind not in "iu":
            raise InputError(f"{self.name} needs the render mode 'rgb_array', with bytes of shape [height, width, 3]")
        return picture.astype(np.uint8)

    def close(self) -> None:
        for env in self.envs:
            env.close()

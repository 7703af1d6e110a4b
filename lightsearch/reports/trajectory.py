"""One episode of an agent as text, for an environment that cannot render pictures."""

import itertools
import os
import re
import sys
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from lightsearch.agent import EnvironmentAgent
from lightsearch.errors import InputError, describe
from lightsearch.evaluation.episodes import EpisodeResults, episode_steps
from lightsearch.evaluation.players import SearchPlayer
from lightsearch.games.raw_rewards import RawRewardRecorder
from lightsearch.games.wrappers import iterate_layers
from lightsearch.runs.progress import printable

DEFAULT_MAX_STEP_COUNT = 2000
_MAX_PRINTED_SIZE = 64  # elements of an array; a larger one is summarised
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def uses_opengl(env: str) -> bool:
    """Return whether `env` renders through MuJoCo, which can abort the process if there is no display."""
    spec = gymnasium.registry.get(env.removeprefix("gym:"))
    return "dm_control/" in env or "mujoco" in str(spec and spec.entry_point)


def find_render_failure(agent: EnvironmentAgent) -> str | None:
    """Return why the agent's environment cannot render a picture, or None if it can."""
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")))
    if uses_opengl(agent.config.env) and not has_display:
        return "MuJoCo needs a display, or MUJOCO_GL=egl or MUJOCO_GL=osmesa"
    try:
        with closing(agent.environments(render=True)) as environments:
            environments.restart(np.zeros(1, int), np.zeros(1, int))
            environments.render()
    except Exception as error:  # a user's constructor may reject render_mode="rgb_array" with any exception
        return describe(error, "rendering")
    return None


def _format_value(value: Any) -> str:
    """Return an observation or an action on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_format_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_format_value, value)) + ")"
    if isinstance(value, str):
        return repr(value)
    array = np.asarray(value)
    if array.size > _MAX_PRINTED_SIZE and array.ndim > 1:
        return f"array of shape {list(array.shape)}"
    text = np.array2string(array, threshold=_MAX_PRINTED_SIZE, formatter={"float_kind": "{:.4g}".format})
    return " ".join(text.split())


class _TrajectoryPrinter(gymnasium.Wrapper):
    """Prints each observation as the environment returns it, with its "ansi" rendering if there is one."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._step_count = 0
        self._recorder = next((layer for layer in iterate_layers(env) if isinstance(layer, RawRewardRecorder)), None)
        if env.render_mode is None and "ansi" in env.metadata.get("render_modes", ()):
            env.unwrapped.render_mode = "ansi"

    def _print_state(self, prefix: str, observation: Any) -> None:
        print(printable(f"{prefix}observation {_format_value(observation)}"))
        if self.env.render_mode != "ansi":
            return
        rendering: Any = self.env.render()
        text = rendering.getvalue() if hasattr(rendering, "getvalue") else rendering
        if isinstance(text, str):
            pieces = _COLOUR_CODE.split(text.strip("\n"))
            codes = [*_COLOUR_CODE.findall(text), "\x1b[0m"] if sys.stdout.isatty() else [""] * len(pieces)
            print("".join(printable(piece) + code for piece, code in zip(pieces, codes, strict=True)))

    def reset(self, **options: Any) -> Any:
        output = self.env.reset(**options)
        self._print_state("start: ", output[0])
        return output

    def step(self, action: Any) -> Any:
        output = self.env.step(action)
        self._step_count += 1
        reward = self._recorder.reward_sum if self._recorder else output[1]  # as in the reported return
        prefix = f"step {self._step_count}: action {_format_value(action)}, reward {_format_value(reward)}, "
        self._print_state(prefix, output[0])
        return output


def print_trajectory(agent: EnvironmentAgent, seed: int, simulations: int | None, steps: int | None) -> dict[str, Any]:
    """Print up to `steps` steps of one episode, and return its `seed`, `return`, `steps` and `finished`."""
    player = SearchPlayer(agent.policy, agent.model, simulations)
    with closing(agent.environments()) as environments:
        envs = getattr(environments, "envs", None)
        if envs is None:
            raise InputError(f"{environments.name} is not a Gymnasium environment, so it has no text trajectory")
        envs[0] = _TrajectoryPrinter(envs[0])
        pauses = episode_steps(environments, player, 1, seed, EpisodeResults())
        for _ in itertools.islice(pauses, 1 + (steps or DEFAULT_MAX_STEP_COUNT)):
            pass
    return {
        "seed": seed,
        "return": float(environments.scores[0]),
        "steps": int(environments.lengths[0]),
        "finished": bool(environments.over[0]),
    }

"""What MiniGrid's observations hold. Its spaces declare grids of codes and pictures alike as a Box of bytes."""

import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from lightsearch.games.spaces import LeafOverride, is_mission
from lightsearch.games.wrappers import has_base_class, iterate_layers

_PICTURE_WRAPPERS = ("OneHotPartialObsWrapper", "RGBImgObsWrapper", "RGBImgPartialObsWrapper")
_GRID_SOURCES = ("MiniGridEnv", "ViewSizeWrapper", "FullyObsWrapper", "SymbolicObsWrapper")
_DIRECTION_COUNT = 4
_MAX_ONE_HOT_CELLS = 32 * 32


def _may_change_values(layer: Any) -> bool:
    """Return whether a user's wrapper could write other codes into the grid."""
    is_library_wrapper = type(layer).__module__.partition(".")[0] in ("minigrid", "gymnasium")
    is_custom = isinstance(layer, gymnasium.ObservationWrapper) and not is_library_wrapper
    return is_custom or type(layer) is gymnasium.wrappers.TransformObservation


def _find_cell_space(env: gymnasium.Env, image_space: Any) -> spaces.MultiDiscrete | None:
    """Return the codes that `image_space` holds, or None if they are unknown or it is a picture."""
    for layer in iterate_layers(env):
        if has_base_class(layer, "minigrid", *_GRID_SOURCES):
            break
        if has_base_class(layer, "minigrid", *_PICTURE_WRAPPERS) or _may_change_values(layer):
            return None
    if layer.observation_space["image"] != image_space or np.prod(image_space.shape[:2]) > _MAX_ONE_HOT_CELLS:
        return None
    if has_base_class(layer, "minigrid", "SymbolicObsWrapper"):
        return None  # x, y and an object's code, as numbers
    constants = sys.modules["minigrid.core.constants"]
    code_counts = [len(constants.OBJECT_TO_IDX), len(constants.COLOR_TO_IDX), len(constants.STATE_TO_IDX)]
    if has_base_class(layer, "minigrid", "FullyObsWrapper"):  # the agent's cell holds its direction as the state
        code_counts[2] = max(code_counts[2], _DIRECTION_COUNT)
    return spaces.MultiDiscrete(np.full(image_space.shape, code_counts))


def get_minigrid_overrides(env: gymnasium.Env) -> dict[str, LeafOverride]:
    """Return how to read the members of a MiniGrid environment's Dict observation; nothing for other environments."""
    space = env.observation_space
    if not has_base_class(env.unwrapped, "minigrid", "MiniGridEnv") or not isinstance(space, spaces.Dict):
        return {}
    overrides = {}
    if "image" in space.spaces and any(map(is_mission, space.values())):
        cell_space = _find_cell_space(env, space["image"])
        if cell_space is not None:
            overrides["image"] = LeafOverride(cell_space)
    if "goal_direction" in space.spaces:  # DirectionObsWrapper's slope is infinite in the goal's column
        max_slope = env.get_wrapper_attr("height")
        overrides["goal_direction"] = LeafOverride(
            space["goal_direction"], lambda slope: np.clip(slope, -max_slope, max_slope)
        )
    return overrides


def get_version_1_overrides(space: spaces.Space) -> dict[str, LeafOverride]:
    """Return the reading that `env_version` 1 guessed from the space alone, and that its networks expect."""
    if not isinstance(space, spaces.Dict) or "image" not in space.spaces or not any(map(is_mission, space.values())):
        return {}
    shape = space["image"].shape or ()
    if shape[-1:] != (3,) or np.prod(shape[:2]) > _MAX_ONE_HOT_CELLS:
        return {}
    return {"image": LeafOverride(spaces.MultiDiscrete(np.full(shape, (11, 6, 3))))}

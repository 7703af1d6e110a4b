"""Skip tests whose extra is not installed."""

from importlib.util import find_spec

import pytest

from lightsearch.extras import format_install_advice

# A substring of an environment's name -> (the module that it imports, the extra that provides it).
REQUIREMENTS = {
    "atari:": ("ale_py", "atari"),
    "openspiel:": ("pyspiel", "openspiel"),
    "LunarLander": ("Box2D", "box2d"),
    "BipedalWalker": ("Box2D", "box2d"),
    "Hopper": ("mujoco", "mujoco"),
    "dm_control/": ("dm_control", "dmc"),
}


def skip_without_extra(environment_name):
    for substring, (module_name, extra) in REQUIREMENTS.items():
        if substring in environment_name and not find_spec(module_name):
            pytest.skip(f"needs the extra {extra}: {format_install_advice(extra)}")

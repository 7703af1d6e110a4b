"""Try an OpenSpiel game in a subprocess, because invalid parameters can crash or exhaust the process from C++.

Run as a script, it imports only pyspiel, and takes the game's parameters as JSON.
"""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path

_TIMEOUT_SECONDS = 10
_MAX_MEMORY_BYTES = 2**30
_PLAY_SECONDS = 0.3
_GAME_COUNT = 20


@lru_cache(maxsize=256)
def find_failure(parameters_json: str) -> str | None:
    """Return why the game with these parameters cannot be loaded or played, or None if it can."""
    command = [sys.executable, "-P", __file__]
    request = json.dumps({"path": sys.path, "parameters": json.loads(parameters_json)}, default=str)
    try:
        process = subprocess.run(
            command, input=request, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"loading it and making a move took more than {_TIMEOUT_SECONDS} seconds"
    if process.returncode < 0:
        return f"OpenSpiel crashes with these parameters ({signal.strsignal(-process.returncode)})"
    if process.returncode:
        return process.stdout.strip() or process.stderr.strip() or f"OpenSpiel exits with status {process.returncode}"
    return None


def _limit_resources() -> None:
    with suppress(ImportError, OSError, ValueError):  # only Linux has all of these; elsewhere the timeout holds
        resource = import_module("resource")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + _MAX_MEMORY_BYTES,) * 2)


def _play_random_games(request: dict) -> None:
    sys.path[:] = request["path"]
    pyspiel = import_module("pyspiel")
    _limit_resources()
    game = pyspiel.load_game(request["parameters"].pop("name"), request["parameters"])
    game_type = game.get_type()
    if game_type.dynamics != game_type.Dynamics.SEQUENTIAL or not game_type.provides_observation_tensor:
        return  # the caller refuses it with the reason
    if game.num_distinct_actions() < 1 or min(game.observation_tensor_shape(), default=0) < 1:
        raise ValueError("these parameters leave it without actions or without an observation")
    rng = random.Random(0)
    deadline = time.monotonic() + _PLAY_SECONDS
    for _ in range(_GAME_COUNT):
        state = game.new_initial_state()
        while actions := state.legal_actions():
            if not state.is_chance_node():
                state.observation_tensor()
            str(state)
            state = state.child(rng.choice(actions))
            if time.monotonic() > deadline:
                return
        state.returns()


if __name__ == "__main__":
    try:
        _play_random_games(json.load(sys.stdin))
    except MemoryError:
        print(f"it needs more than {_MAX_MEMORY_BYTES // 2**30} GiB of memory with these parameters")
        sys.exit(1)
    except Exception as error:  # pybind11 translates C++ exceptions into many types
        print(error)
        sys.exit(1)

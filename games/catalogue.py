"""From a name, a class or a factory to a game's batched rules, or to environments."""

import re
from typing import Any

import gymnasium

from lightsearch.errors import InputError, describe, unknown
from lightsearch.games.atari import AtariEnvironments, AtariProtocol
from lightsearch.games.compiled import CompiledRules, jitted
from lightsearch.games.connect_four import ConnectFour
from lightsearch.games.environments import Environments
from lightsearch.games.game_2048 import Game2048
from lightsearch.games.gomoku import Gomoku
from lightsearch.games.gym import GymEnvironments, split_repeat
from lightsearch.games.interpreted import InterpretedRules
from lightsearch.games.openspiel import OpenSpielGame, OpenSpielRules
from lightsearch.games.othello import Othello
from lightsearch.games.rules import Rules
from lightsearch.games.spaces import ENV_VERSION
from lightsearch.games.tic_tac_toe import TicTacToe
from lightsearch.signatures import get_signature

BUILT_IN: dict[str, type] = {game.name: game for game in (TicTacToe, ConnectFour, Gomoku, Othello, Game2048)}


def _build(factory: Any, arguments: dict[str, Any]) -> Any:
    try:
        get_signature(factory).bind(**arguments)
    except TypeError as error:
        raise InputError(f"{getattr(factory, '__name__', factory)}() cannot be built: {error}") from None
    return factory(**arguments)


def make_rules(game: Any, **arguments: Any) -> Rules:
    """Rules from a built-in's name, "openspiel:NAME", a game's class (given `arguments`), or a game."""
    if isinstance(game, Rules):
        return game
    if isinstance(game, str):
        if game.startswith("openspiel:"):
            return OpenSpielRules(OpenSpielGame(game.removeprefix("openspiel:"), **arguments))
        if re.search(r"-v\d+$", game):
            raise InputError(f"unknown game {game!r}: a Gymnasium id is written env=gym:{game}")
        if game not in BUILT_IN:
            raise unknown("game", game, [*BUILT_IN, "openspiel:NAME", "gym:ID", "atari:GAME", "my_file.py:MyGame"])
        game = BUILT_IN[game]
    instance = _build(game, arguments) if callable(game) else game
    rules = CompiledRules(instance) if jitted(instance, "next") else InterpretedRules(instance)
    if isinstance(game, type):
        rules.identity = rules.identity.with_arguments(game, arguments)
    return rules


def is_environment(source: Any, arguments: dict[str, Any]) -> bool:
    """Whether `source` is for `make_environments`, rather than for `make_rules`. A factory is called to find out."""
    if isinstance(source, str):
        return source.startswith(("gym:", "atari:"))
    if isinstance(source, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise InputError("env takes what builds one environment, such as lambda: gymnasium.make(...), not a built one")
    if not callable(source):
        return False
    try:
        built = _build(source, split_repeat(source, arguments)[0])
    except Exception as error:  # whatever the user's code raises
        raise InputError(describe(error, "building the environment")) from error
    if built is None:
        raise InputError(f"{getattr(source, '__name__', source)}() returned None, not an environment or a game")
    if isinstance(built, gymnasium.Env):
        built.close()
    elif hasattr(built, "reset") and hasattr(built, "step"):
        raise InputError(f"{type(built).__name__} is no gymnasium.Env: env takes what builds a single one of those")
    return isinstance(built, gymnasium.Env)


def make_environments(
    source: Any,
    arguments: dict[str, Any] | None = None,
    count: int = 1,
    frames: int | None = None,
    max_steps: int | None = None,
    render: bool = False,
    version: int = ENV_VERSION,
) -> Environments:
    """`count` copies of "gym:ID", "atari:GAME" or what a factory builds from `arguments`.

    version: a run's `env_version`.
    """
    options, arguments = (count, frames, max_steps, render), arguments or {}
    if isinstance(source, str) and source.startswith("atari:"):
        return AtariEnvironments(source.removeprefix("atari:"), AtariProtocol.of(arguments), *options)
    factory = source.removeprefix("gym:") if isinstance(source, str) else source
    return GymEnvironments(factory, arguments, *options, version)

"""OpenSpiel's sequential, perfect-information games of one or two players."""

import json
import math
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightsearch.errors import InputError, unknown
from lightsearch.extras import import_optional
from lightsearch.games.identity import create_identity
from lightsearch.games.interpreted import InterpretedRules
from lightsearch.games.openspiel_probe import find_failure
from lightsearch.games.spaces import MAX_OBSERVATION_BYTES

_FAILING_CHECK = {"quoridor"}  # its observation tensor omits the walls


def _import_pyspiel() -> Any:
    return import_optional("pyspiel", "openspiel", "OpenSpiel")


@contextmanager
def _capture_stderr() -> Iterator[list[str]]:
    """Yield a list that receives the lines which OpenSpiel's C++ prints: its warnings, and a copy of each error."""
    lines: list[str] = []
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as capture:
        try:
            os.dup2(capture.fileno(), 2)
            yield lines
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        capture.seek(0)
        lines.extend(filter(None, map(str.strip, capture)))


def _objection(kind: Any, players: int) -> str | None:
    """Why a game of this type cannot be searched, if there is a reason."""
    objections = {
        "its players do not move in turn": kind.dynamics != kind.Dynamics.SEQUENTIAL,
        "it has hidden information": kind.information != kind.Information.PERFECT_INFORMATION,
        f"it has {players} players, and at most 2 are supported": players > 2,
        "its dice do not state their probabilities": kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC,
        "one player's gain is not the other's loss": players == 2
        and kind.utility not in (kind.Utility.ZERO_SUM, kind.Utility.CONSTANT_SUM),
        "it offers no observation tensor": not kind.provides_observation_tensor,
    }
    return next((reason for reason, applies in objections.items() if applies), None)


def openspiel_names() -> list[str]:
    """The games that load with their default parameters and can be trained on."""
    kinds = _import_pyspiel().registered_games()
    names = {k.short_name for k in kinds if k.default_loadable and not _objection(k, k.min_num_players)}
    return sorted(names - _FAILING_CHECK)


class OpenSpielGame:
    """One of OpenSpiel's games, such as "hex(board_size=5)", in the form of a user's own."""

    perfect_information = True  # any other is refused

    def __init__(self, spec: str, /, **overrides: Any) -> None:
        pyspiel = _import_pyspiel()
        from open_spiel.python.observation import make_observation

        self.name = f"openspiel:{spec}"
        short_name = spec.partition("(")[0]
        if short_name not in pyspiel.registered_names():
            raise unknown("OpenSpiel game", short_name, pyspiel.registered_names())
        try:
            with _capture_stderr() as self.load_warnings:
                parameters = pyspiel.game_parameters_from_string(spec) | overrides
                if len(parameters) > 1 and (failure := find_failure(json.dumps(parameters, sort_keys=True))):
                    raise ValueError(failure)
                self.game = game = pyspiel.load_game(parameters.pop("name"), parameters)
        except (pyspiel.SpielError, IndexError, TypeError, ValueError) as error:
            settings = "".join(f", {key}={value!r}" for key, value in overrides.items())
            raise InputError(f"{self.name}{settings} does not load: {' '.join(str(error).split())[:300]}") from None
        kind, self.players = game.get_type(), game.num_players()
        if reason := _objection(kind, self.players):
            raise InputError(f"{self.name} cannot be searched: {reason}")
        if 4 * game.observation_tensor_size() > MAX_OBSERVATION_BYTES:
            raise InputError(f"{self.name}'s observation {game.observation_tensor_shape()} exceeds the limit of 4 MiB")
        for warning in self.load_warnings:
            warnings.warn(f"OpenSpiel: {warning}", stacklevel=1)

        self.num_actions = game.num_distinct_actions()
        self.num_outcomes = game.max_chance_outcomes() if kind.chance_mode != kind.ChanceMode.DETERMINISTIC else 0
        self.max_moves = 2**31 - 1  # its games end by their own rules
        self._even = (game.utility_sum() or 0) / 2 if self.players == 2 else 0  # makes a constant sum zero
        bounds = game.min_utility() - self._even, game.max_utility() - self._even
        bounded = kind.reward_model == kind.RewardModel.TERMINAL and -math.inf < bounds[0] < bounds[1] < math.inf
        self.return_range = bounds if bounded else None
        self._observer = make_observation(game)
        self._tensor = self._observer.tensor.reshape(game.observation_tensor_shape())

    def initial(self) -> Any:
        return self.game.new_initial_state()

    def player(self, state: Any) -> int:
        return state.current_player()

    def legal(self, state: Any) -> list[int]:
        return state.legal_actions() if not state.is_chance_node() else [a for a, _ in state.chance_outcomes()]

    def probabilities(self, state: Any) -> list[float]:
        return [probability for _, probability in state.chance_outcomes()]

    def next(self, state: Any, action: int) -> Any:
        return state.child(action)

    def returns(self, state: Any) -> float:
        if self.return_range and not state.is_terminal():
            return 0.0
        returns = state.returns()
        return returns[0] if self.players == 1 else (returns[0] - returns[1]) / 2

    def observation(self, state: Any) -> Any:
        self._observer.set_from(state, state.current_player())
        return self._tensor.copy()

    def move_name(self, state: Any, action: int) -> str:
        return state.action_to_string(action)


class OpenSpielRules(InterpretedRules):
    """Plays its rollouts in place, on one copy of the state."""

    def __init__(self, game: OpenSpielGame) -> None:
        super().__init__(game)
        # get_parameters() includes the defaults, so every spelling of one game has the same identity.
        parameters = game.game.get_parameters()
        self.identity = create_identity(f"openspiel:{game.game.get_type().short_name}", parameters)

    def _random_end(self, state: Any, plies: int, dice: random.Random) -> Any:
        return super()._random_end(state.clone(), plies, dice)

    def _play_owned(self, state: Any, move: int) -> Any:
        state.apply_action(move)
        return state

"""Rules written in plain Python: this does the batching."""

import math
import random
from itertools import chain
from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.games.rules import CHANCE, DEFAULT_MAX_MOVES, OVER, Positions, Rules
from lightsearch.jit import Array


def objects(items: list[Any]) -> Array:
    """[B] an object array, even of items that are sequences themselves."""
    return np.fromiter(items, object, len(items))


class InterpretedRules(Rules):
    """In a game of two, the observation gains a last plane (or entry) that holds the player to move."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self.observation_dtype = np.dtype(np.float32)
        self._first = state = game.initial()
        dice = random.Random(0)
        for _ in range(DEFAULT_MAX_MOVES):
            moves = list(game.legal(state))
            if not moves or game.player(state) != CHANCE:
                break
            self._require_outcomes()
            state = game.next(state, dice.choices(moves, game.probabilities(state))[0])
        if not moves:
            raise InputError(f"{self.name}.legal() has no move at the start of the game")
        self._shape = shape = np.shape(game.observation(state))
        if not shape or 0 in shape:
            raise InputError(f"{self.name}.observation() must return an array of numbers")
        mover = self.players - 1
        planes = (math.prod(shape[:-2]) + mover, *shape[-2:])
        self.observation_shape = planes if len(shape) > 1 else (shape[0] + mover,)

    @property
    def _own_observation_shape(self) -> tuple[int, ...]:
        return self._shape

    def _require_outcomes(self) -> None:
        if not self.num_outcomes:
            raise InputError(f"{self.name}.player() gave {CHANCE}, which means chance, but num_outcomes is not set")

    def _initial_states(self, count: int) -> Array:
        return objects([self._first] * count)

    def _first_return(self, state: Any) -> float:
        returns = self.game.returns(state)
        if not hasattr(returns, "__len__"):
            return float(returns)
        if len(returns) != self.players or (self.players == 2 and abs(returns[0] + returns[1]) > 1e-6):
            raise InputError(
                f"{self.name}.returns() gave {returns}: it must be the first player's return, or one return "
                f"for each of the {self.players} player(s), and those of two must sum to 0"
            )
        return float(returns[0])

    def _fill(self, positions: Positions, actions: Array | None, observe: bool) -> None:
        game, count = self.game, len(positions)
        states = positions.states.tolist()
        if actions is not None:
            states = list(map(game.next, states, actions.tolist()))
            positions.states[:] = objects(states)
        running = (positions.plies < self.max_moves).tolist()
        moves = [list(game.legal(state)) if on else [] for state, on in zip(states, running, strict=True)]
        players = [game.player(state) if legal else OVER for state, legal in zip(states, moves, strict=True)]
        if strangers := set(players) - {*range(self.players), CHANCE, OVER}:
            raise InputError(f"{self.name}.player() gave {strangers.pop()!r}, not {' or '.join('01'[: self.players])}")
        positions.player[:] = players
        positions.returns[:] = list(map(self._first_return, states))
        self.check_returns(positions)

        slots = np.array(list(chain.from_iterable(moves)))
        rows = np.repeat(np.arange(count), list(map(len, moves)))
        if len(slots):
            limits = np.where(positions.player[rows] == CHANCE, self.width, self.num_actions)
            if slots.dtype.kind not in "iu" or slots.ndim != 1 or ((slots < 0) | (slots >= limits)).any():
                raise InputError(f"{self.name}.legal() must list whole numbers from 0 to {self.num_actions - 1}")
            positions.legal[rows, slots] = True
        for row in np.flatnonzero(positions.player == CHANCE).tolist():
            self._require_outcomes()
            positions.odds[row, moves[row]] = game.probabilities(states[row])
        if observe and count:
            self._observe(states, positions)

    def _observe(self, states: list[Any], positions: Positions) -> None:
        flat, size = positions.observation.reshape(len(states), -1), math.prod(self._shape)
        own, observation = flat[:, :size].reshape(len(states), *self._shape), self.game.observation
        for row in np.flatnonzero(positions.player >= 0).tolist():
            seen = np.asarray(observation(states[row]))
            if seen.shape != self._shape:
                raise InputError(f"{self.name}.observation() changed shape from {self._shape} to {seen.shape}")
            own[row] = seen
        flat[:, size:] = (positions.player == 1)[:, None]

    def _random_end(self, state: Any, plies: int, dice: random.Random) -> Any:
        game = self.game
        for _ in range(plies, self.max_moves):
            if not (moves := list(game.legal(state))):
                break
            by_chance = self.num_outcomes and game.player(state) == CHANCE
            move = dice.choices(moves, game.probabilities(state))[0] if by_chance else dice.choice(moves)
            state = self._play_owned(state, move)
        return state

    def _play_owned(self, state: Any, move: int) -> Any:
        """The next state, where nobody else holds `state`."""
        return self.game.next(state, move)

    def playout(self, positions: Positions, seeds: Array) -> Array:
        self.require_own(positions)
        ends = map(self._random_end, positions.states, positions.plies.tolist(), map(random.Random, seeds.tolist()))
        return np.array(list(map(self._first_return, ends)), np.float64)

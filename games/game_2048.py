"""2048. An action slides the tiles; chance's outcome is twice a cell, plus 1 if its new tile is a 4."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lightsearch.games.rules import CHANCE
from lightsearch.jit import Array, inlined, kernel

_CELLS, _PLANES = 16, 16
# A state holds each cell's power of 2 (0 if it is empty), and then these.
_TILES_DUE, _SCORE = _CELLS, _CELLS + 1

_DIRECTIONS = ("up", "left", "down", "right")  # a quarter turn apart
# [direction, line, place] the cells, starting from the side that the tiles slide to
_LINES = np.array([np.rot90(np.arange(_CELLS).reshape(4, 4), 1 - turns) for turns in range(4)])


@inlined
def _can_slide(state: Array, direction: int) -> bool:
    for line in range(4):
        for place in range(3):
            ahead, behind = state[_LINES[direction, line, place]], state[_LINES[direction, line, place + 1]]
            if behind and (ahead == 0 or ahead == behind):
                return True
    return False


@inlined
def _slide(state: Array, cells: Array) -> None:
    filled, may_merge = 0, 0
    for cell in cells:
        power, state[cell] = state[cell], 0
        if power and power == may_merge:
            state[cells[filled - 1]], may_merge = power + 1, 0
            state[_SCORE] += 2 << power
        elif power:
            state[cells[filled]], may_merge = power, power
            filled += 1


class Game2048:
    """The return is the score. The observation has a plane for empty cells, and for 2, 4, ... and 32,768 or more."""

    name = "game_2048"
    players = 1
    num_actions, num_outcomes = len(_DIRECTIONS), 2 * _CELLS
    max_moves = 2**18 + 2  # no game is longer
    observation_shape = (_PLANES, 4, 4)
    observation_dtype = np.uint8

    def initial(self) -> Array:
        return np.array([0] * _CELLS + [2, 0], np.int64)

    @staticmethod
    @kernel
    def player(state: Array) -> int:
        return CHANCE if state[_TILES_DUE] else 0

    @staticmethod
    @kernel
    def legal(state: Array, moves: Array) -> int:
        count = 0
        if state[_TILES_DUE]:
            for cell in range(_CELLS):
                if state[cell] == 0:
                    moves[count], moves[count + 1] = 2 * cell, 2 * cell + 1
                    count += 2
            return count
        for direction in range(4):
            moves[count] = direction
            count += _can_slide(state, direction)
        return count

    @staticmethod
    @kernel
    def probabilities(state: Array, out: Array) -> None:
        empty = 0
        for cell in range(_CELLS):
            empty += state[cell] == 0
        for i in range(empty):
            out[2 * i], out[2 * i + 1] = 0.9 / empty, 0.1 / empty

    @staticmethod
    @kernel
    def next(state: Array, action: int) -> None:
        if state[_TILES_DUE]:
            state[action >> 1] = 1 + (action & 1)
            state[_TILES_DUE] -= 1
        else:
            for line in range(4):
                _slide(state, _LINES[action & 3, line])
            state[_TILES_DUE] = 1

    @staticmethod
    @kernel
    def returns(state: Array) -> float:
        return float(state[_SCORE])

    @staticmethod
    @kernel
    def observation(state: Array, out: Array) -> None:
        for cell in range(_CELLS):
            out[min(state[cell], _PLANES - 1) * _CELLS + cell] = 1

    def symmetries(self, observation: Array, policy: Array) -> Iterator[tuple[Array, Array]]:
        for turns in range(4):
            planes, moves = np.rot90(observation, turns, (1, 2)), np.roll(policy, turns)
            yield planes, moves
            yield planes[..., ::-1], moves[[0, 3, 2, 1]]

    def move_name(self, state: Array, action: int) -> str:
        if state[_TILES_DUE]:
            return f"{2 << (action & 1)} at {'abcd'[action >> 1 & 3]}{action // 8 + 1}"
        return _DIRECTIONS[action]

    def grid(self, state: Array) -> list[list[tuple[Any, None]]]:
        return [[(1 << power if power else "", None) for power in row] for row in state[:_CELLS].reshape(4, 4)]

    def render(self, state: Array) -> str:
        rows = ("".join(f"{1 << power if power else '.':>7}" for power in row) for row in state[:_CELLS].reshape(4, 4))
        return "\n".join([*rows, f"score {state[_SCORE]:,}"])

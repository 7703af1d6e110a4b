"""Tic-tac-toe. An action is a cell."""

import numpy as np

from lightsearch.games.boards import MINE, THEIRS, WINNER, BoardGame, list_free, pass_turn, write_planes
from lightsearch.jit import Array, kernel

_LINES = 0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124  # one octal digit per row
_WINS = np.array([any(stones & line == line for line in _LINES) for stones in range(512)])


class TicTacToe(BoardGame):
    name = "tic_tac_toe"
    num_actions = 9
    observation_shape = (2, 3, 3)

    def initial(self) -> Array:
        return np.zeros(4, np.int64)

    @staticmethod
    @kernel
    def legal(state: Array, moves: Array) -> int:
        return 0 if state[WINNER] else list_free(state[MINE] | state[THEIRS], 9, moves)

    @staticmethod
    @kernel
    def next(state: Array, action: int) -> None:
        stones = state[MINE] | 1 << action
        pass_turn(state, stones, _WINS[stones & 0o777])

    @staticmethod
    @kernel
    def observation(state: Array, out: Array) -> None:
        write_planes(state[MINE], state[THEIRS], 9, out)

"""Gomoku (freestyle: longer lines win too). An action is a cell."""

import numpy as np

from lightsearch.errors import require_whole
from lightsearch.games.boards import MOVER, WINNER, BoardGame, has_bit
from lightsearch.jit import Array, inlined, kernel

SIZE, CONNECT, STONES = 2, 3, 4  # from STONES on, each row has two words: one bit mask per player


@inlined
def _row(state: Array, row: int, player: int) -> int:
    return state[np.uint64(STONES + 2 * row + player)]


class Gomoku(BoardGame):
    name = "gomoku"

    def __init__(self, size: int = 15, connect: int = 5) -> None:
        require_whole("size", size, 2, 26)
        require_whole("connect", connect, 2, size)
        self.size, self.connect = size, connect
        self.num_actions = size * size
        self.observation_shape = (2, size, size)

    def initial(self) -> Array:
        return np.array([0, 0, self.size, self.connect] + [0] * 2 * self.size, np.int64)

    @staticmethod
    @kernel
    def legal(state: Array, moves: Array) -> int:
        if state[WINNER]:
            return 0
        count, size = 0, state[SIZE]
        for row in range(size):
            taken = _row(state, row, 0) | _row(state, row, 1)
            for column in range(size):
                moves[np.uint64(count)] = row * size + column
                count += 1 - has_bit(taken, column)
        return count

    @staticmethod
    @kernel
    def next(state: Array, action: int) -> None:
        size, connect, mover = state[SIZE], state[CONNECT], state[MOVER]
        row, column = divmod(action, size)
        state[STONES + 2 * row + mover] |= 1 << column
        # Project the four lines through the new stone onto bits, one per row, then look for a run in each.
        across, down, falling, rising = _row(state, row, mover), 0, 0, 0
        for other in range(max(0, row - connect + 1), min(size, row + connect)):
            stones = _row(state, other, mover) << 32  # shifts of up to 25 either way stay in range
            down |= has_bit(stones, 32 + column) << other
            falling |= has_bit(stones, min(32 + column + other - row, 63)) << other
            rising |= has_bit(stones, min(32 + column - other + row, 63)) << other
        for _ in range(connect - 1):
            across &= across >> 1
            down &= down >> 1
            falling &= falling >> 1
            rising &= rising >> 1
        state[WINNER] = (1 - 2 * mover) * ((across | down | falling | rising) != 0)
        state[MOVER] = 1 - mover

    @staticmethod
    @kernel
    def observation(state: Array, out: Array) -> None:
        size, mover = state[SIZE], state[MOVER]
        for row in range(size):
            mine, theirs = _row(state, row, mover), _row(state, row, 1 - mover)
            for column in range(size):
                out[np.uint64(row * size + column)] = has_bit(mine, column)
                out[np.uint64((size + row) * size + column)] = has_bit(theirs, column)

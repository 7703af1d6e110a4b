"""Connect Four on 6 rows and 7 columns. An action is a column, from 0."""

from collections.abc import Iterator

import numpy as np

from lightsearch.games.boards import MINE, THEIRS, WINNER, BoardGame, list_free, pass_turn, write_planes
from lightsearch.jit import Array, inlined, kernel

ROWS, COLUMNS = 6, 7

_FIRST_COLUMN = sum(1 << COLUMNS * row for row in range(ROWS))
_BOTTOM_ROW = 0b1111111 << COLUMNS * (ROWS - 1)
_LEFT_FOUR, _RIGHT_FOUR = _FIRST_COLUMN * 0b0001111, _FIRST_COLUMN * 0b1111000


@inlined
def _line_starts(stones: int, stride: int) -> int:
    pairs = stones & stones >> stride
    return pairs & pairs >> 2 * stride


class ConnectFour(BoardGame):
    name = "connect_four"
    num_actions = COLUMNS
    observation_shape = (2, ROWS, COLUMNS)

    def initial(self) -> Array:
        return np.zeros(4, np.int64)

    @staticmethod
    @kernel
    def legal(state: Array, moves: Array) -> int:
        return 0 if state[WINNER] else list_free(state[MINE] | state[THEIRS], COLUMNS, moves)  # the top row

    @staticmethod
    @kernel
    def next(state: Array, action: int) -> None:
        taken = state[MINE] | state[THEIRS]
        stones = state[MINE] | (taken >> COLUMNS | _BOTTOM_ROW) & ~taken & _FIRST_COLUMN << action
        rightwards = (_line_starts(stones, 1) | _line_starts(stones, COLUMNS + 1)) & _LEFT_FOUR
        leftwards = _line_starts(stones, COLUMNS - 1) & _RIGHT_FOUR
        pass_turn(state, stones, rightwards | leftwards | _line_starts(stones, COLUMNS) != 0)

    @staticmethod
    @kernel
    def observation(state: Array, out: Array) -> None:
        write_planes(state[MINE], state[THEIRS], ROWS * COLUMNS, out)

    def symmetries(self, observation: Array, policy: Array) -> Iterator[tuple[Array, Array]]:
        yield observation[..., ::-1], policy[::-1]

    def move_name(self, state: Array, action: int) -> str:
        return str(action + 1)

    def render(self, state: Array) -> str:
        return "\n".join([*self._rows(state), " ".join(self.move_name(state, a) for a in range(COLUMNS))])

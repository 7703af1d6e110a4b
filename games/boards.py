"""What the built-in board games share. Cells are numbered row by row, from the top left."""

from collections.abc import Iterator
from string import ascii_lowercase
from typing import Any

import numpy as np

from lightsearch.jit import Array, inlined, kernel

# Every board game's state starts with these words.
MOVER, WINNER = 0, 1  # the winner is +1 for the first player, -1 for the second, and 0 for nobody (yet)
MINE, THEIRS = 2, 3  # on a board of up to 64 cells, these follow: bitboards of the mover's stones and the others


@inlined
def has_bit(bits: int, cell: int) -> int:
    return (bits >> cell) & 1


@inlined
def write_planes(mine: int, theirs: int, cells: int, out: Array) -> None:
    """Unpack two bitboards into out [2 * cells]."""
    for cell in range(cells):
        out[cell] = has_bit(mine, cell)
    for cell in range(cells):
        out[np.uint64(cells + cell)] = has_bit(theirs, cell)


@inlined
def list_free(taken: int, cells: int, moves: Array) -> int:
    """Write the first `cells` cells that are not in the bitboard `taken`, and count them."""
    count = 0
    for cell in range(cells):
        moves[np.uint64(count)] = cell
        count += 1 - has_bit(taken, cell)
    return count


@inlined
def pass_turn(state: Array, stones: int, won: bool) -> None:
    """End a move that left the mover with the bitboard `stones`."""
    state[WINNER] = won * (1 - 2 * state[MOVER])
    state[MINE], state[THEIRS], state[MOVER] = state[THEIRS], stones, 1 - state[MOVER]


class BoardGame:
    """Two players place stones. The observation is the mover's stones, then the opponent's."""

    name: str
    num_actions: int
    observation_shape: tuple[int, int, int]
    observation_dtype = np.uint8
    observation: Any

    @staticmethod
    @kernel
    def player(state: Array) -> int:
        return state[MOVER]

    @staticmethod
    @kernel
    def returns(state: Array) -> float:
        return float(state[WINNER])

    def symmetries(self, observation: Array, policy: Array) -> Iterator[tuple[Array, Array]]:
        """A square's rotations and reflections. Moves past the board's cells, such as a pass, stay put."""
        side = self.observation_shape[-1]
        board, rest = policy[: side * side].reshape(side, side), policy[side * side :]
        for turns in range(4):
            planes, moves = np.rot90(observation, turns, (1, 2)), np.rot90(board, turns)
            yield planes, np.append(moves, rest)
            yield planes[..., ::-1], np.append(moves[:, ::-1], rest)

    def move_name(self, state: Array, action: int) -> str:
        row, column = divmod(action, self.observation_shape[-1])
        return f"{ascii_lowercase[column]}{row + 1}" if row < self.observation_shape[-2] else "pass"

    def _rows(self, state: Array) -> list[str]:
        planes = np.zeros(self.observation_shape, np.uint8)
        self.observation(state, planes.reshape(-1))
        first, second = planes[::-1] if state[MOVER] else planes
        return [" ".join(".XO"[stone] for stone in row) for row in first + 2 * second]

    def grid(self, state: Array) -> list[list[tuple[str, int]]]:
        """Where there is a move for each column only, every cell in it makes that move."""
        rows = [[cell.strip(".") for cell in row.split()] for row in self._rows(state)]
        return [[(x, (i * len(row) + j) % self.num_actions) for j, x in enumerate(row)] for i, row in enumerate(rows)]

    def render(self, state: Array) -> str:
        header = "   " + " ".join(ascii_lowercase[: self.observation_shape[-1]])
        return "\n".join([header, *(f"{number:2} {row}" for number, row in enumerate(self._rows(state), 1))])

"""Othello. An action is a cell, or 64 to pass, which is allowed only when no cell is."""

from typing import Any

import numpy as np

from lightsearch.games.boards import MINE, MOVER, THEIRS, WINNER, BoardGame, write_planes
from lightsearch.jit import Array, inlined, kernel

PASS = 64
MOVES, OVER = 4, 5  # a bitboard of the mover's moves, and 1 once neither player has any

u64: Any = np.uint64
_INNER_COLUMNS = u64(0x7E7E7E7E7E7E7E7E)


@inlined
def _count(bits: Any) -> int:
    bits -= bits >> u64(1) & u64(0x5555555555555555)
    bits = (bits & u64(0x3333333333333333)) + (bits >> u64(2) & u64(0x3333333333333333))
    bits = (bits + (bits >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64(bits * u64(0x0101010101010101) >> u64(56)))


@inlined
def _runs(starts: Any, theirs: Any, stride: Any) -> tuple[Any, Any]:
    """The unbroken runs of `theirs` that lead away from `starts`, towards higher cells and towards lower."""
    if stride != 8:  # a run that moves sideways must not wrap round the edge
        theirs &= _INNER_COLUMNS
    up, down = starts << stride & theirs, starts >> stride & theirs
    for _ in range(5):
        up |= up << stride & theirs
        down |= down >> stride & theirs
    return up, down


@inlined
def _moves(mine: Any, theirs: Any) -> Any:
    moves = u64(0)
    for stride in (u64(1), u64(7), u64(8), u64(9)):
        up, down = _runs(mine, theirs, stride)
        moves |= up << stride | down >> stride
    return moves & ~(mine | theirs)


class Othello(BoardGame):
    name = "othello"
    num_actions = PASS + 1
    observation_shape = (2, 8, 8)

    def initial(self) -> Array:
        first, second, moves = (sum(1 << cell for cell in cells) for cells in ((28, 35), (27, 36), (19, 26, 37, 44)))
        return np.array([0, 0, first, second, moves, 0], np.int64)

    @staticmethod
    @kernel
    def legal(state: Array, moves: Array) -> int:
        cells = u64(state[MOVES])
        if cells == 0:
            moves[0] = PASS
            return 1 - state[OVER]
        count = _count(cells)
        for i in range(count):
            moves[i] = _count(~cells & cells - u64(1))
            cells &= cells - u64(1)
        return count

    @staticmethod
    @kernel
    def next(state: Array, action: int) -> None:
        mine, theirs = u64(state[MINE]), u64(state[THEIRS])
        if action != PASS:
            stone, flipped = u64(1) << u64(action), u64(0)
            for stride in (u64(1), u64(7), u64(8), u64(9)):
                up, down = _runs(stone, theirs, stride)
                flipped |= (up if up << stride & mine else u64(0)) | (down if down >> stride & mine else u64(0))
            mine, theirs = mine | stone | flipped, theirs ^ flipped
        replies = _moves(theirs, mine)
        if replies == 0 and _moves(mine, theirs) == 0:
            state[OVER] = 1
            state[WINNER] = max(-1, min(_count(mine) - _count(theirs), 1)) * (1 - 2 * state[MOVER])
        state[MINE], state[THEIRS], state[MOVES] = np.int64(theirs), np.int64(mine), np.int64(replies)
        state[MOVER] = 1 - state[MOVER]

    @staticmethod
    @kernel
    def observation(state: Array, out: Array) -> None:
        write_planes(state[MINE], state[THEIRS], 64, out)

"""Try every line of play against a deterministic agent, in a game small enough for that."""

import numpy as np

from lightsearch.errors import InputError
from lightsearch.evaluation.players import Player
from lightsearch.games import OVER, Rules

_MOST_LINES = 1_000_000


def losing_lines(rules: Rules, player: Player) -> tuple[int, int]:
    """(lines that the player loses, all lines), over both seats and every reply, in a game without chance."""
    lost = total = 0
    for seat in (0, 1):
        positions = rules.start()
        while len(positions):
            moves = positions.legal.copy()
            if len(own := np.flatnonzero(positions.player == seat)):
                moves[own] = False
                moves[own, player(positions[own], np.zeros(len(own), np.int64))] = True
            rows, actions = np.nonzero(moves)
            if len(rows) > _MOST_LINES:
                raise InputError(f"{rules.name} has too many lines of play to try them all")
            positions = rules.step(positions[rows], actions)
            over = positions.player == OVER
            lost += int((positions.returns[over] * (1 - 2 * seat) < 0).sum())
            total += int(over.sum())
            positions = positions[~over]
    return lost, total

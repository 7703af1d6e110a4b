"""A game of your own, in plain Python: Hex. X joins top to bottom, and O joins left to right.

lightsearch check examples/hex.py:Hex
lightsearch train env=examples/hex.py:Hex budget.minutes=10
"""

from typing import NamedTuple

import numpy as np


class State(NamedTuple):
    cells: bytes  # row by row: 0 is empty, 1 is X, 2 is O
    player: int
    result: int  # for X


class Hex:
    def __init__(self, size=7):
        self.size, self.num_actions = size, size * size
        steps = (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0)
        self.neighbours = [
            [(row + i) * size + column + j for i, j in steps if 0 <= row + i < size and 0 <= column + j < size]
            for row in range(size)
            for column in range(size)
        ]

    def initial(self):
        return State(bytes(self.num_actions), 0, 0)

    def player(self, state):
        return state.player

    def legal(self, state):
        return [] if state.result else [cell for cell, stone in enumerate(state.cells) if not stone]

    def next(self, state, action):
        stone = state.player + 1
        cells = state.cells[:action] + bytes([stone]) + state.cells[action + 1 :]
        group = [action]
        for cell in group:
            group += [other for other in self.neighbours[cell] if cells[other] == stone and other not in group]
        lines = {divmod(cell, self.size)[state.player] for cell in group}
        return State(cells, 1 - state.player, (1 - 2 * state.player) * (len(lines) == self.size))

    def returns(self, state):
        return state.result

    def observation(self, state):
        board = np.frombuffer(state.cells, np.uint8).reshape(self.size, self.size)
        return np.array([board == 1, board == 2])

    # The rest is optional.

    def symmetries(self, observation, policy):
        yield observation[:, ::-1, ::-1], policy[::-1]  # half a turn

    def move_name(self, state, action):
        return f"{chr(ord('a') + action % self.size)}{action // self.size + 1}"

    def render(self, state):
        lines = ["   " + " ".join(chr(ord("a") + column) for column in range(self.size))]
        for row in range(self.size):
            stones = state.cells[row * self.size : (row + 1) * self.size]
            lines.append(f"{' ' * row}{row + 1:2} " + " ".join(".XO"[stone] for stone in stones))
        return "\n".join(lines)

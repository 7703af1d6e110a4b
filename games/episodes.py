"""Many games in progress at once: dice are rolled and the moves are recorded."""

from collections.abc import Sequence

import numpy as np

from lightsearch.games.rules import OVER, Rules, sample
from lightsearch.jit import Array

_OPENING_ATTEMPTS = 20


def draw_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**63, size=count)


def signs(players: Array) -> Array:
    """What turns the first player's return into these players' own."""
    return 1 - 2 * players.astype(np.float64)


class Episodes:
    """B games, each either over or waiting for a player's move. `moves` can rebuild them."""

    def __init__(self, rules: Rules, moves: Sequence[Sequence[int]], rng: np.random.Generator) -> None:
        self.rules, self.rng = rules, rng
        self.positions = rules.replay(moves)
        self._moves = np.zeros((len(moves), self.positions.plies.max(initial=0) + 16), np.int64)
        for row, game in enumerate(moves):
            self._moves[row, : len(game)] = game
        self._first = rules.start(1)
        self._roll_dice()

    @property
    def moves(self) -> list[list[int]]:
        return [self.moves_of(row) for row in range(len(self._moves))]

    def moves_of(self, row: int) -> list[int]:
        return self._moves[row, : self.positions.plies[row]].tolist()

    @property
    def over(self) -> Array:
        return self.positions.player == OVER

    def _record(self, rows: Array, plies: Array, actions: Array) -> None:
        """Note the moves that brought the games `rows` to these lengths."""
        if plies.max(initial=0) > self._moves.shape[1]:
            self._moves = np.hstack([self._moves, np.zeros_like(self._moves)])
        self._moves[rows, plies - 1] = actions

    def _roll_dice(self) -> None:
        if self.rules.num_outcomes:
            for draw in self.rules.roll_dice(self.positions, draw_seeds(self.rng, len(self._moves))):
                self._record(*draw)

    def play(self, rows: Array, actions: Array) -> None:
        """Make one legal move in each of the games `rows`."""
        self.positions[rows] = self.rules.step(self.positions[rows], actions)
        self._record(rows, self.positions.plies[rows], actions)
        self._roll_dice()
        self.rules.check_returns(self.positions)

    def play_at_random(self, rows: Array) -> None:
        self.play(rows, sample(self.positions.legal[rows], draw_seeds(self.rng, len(rows))))

    def restart(self, rows: Array, opening_lengths: Array) -> None:
        """Begin the games `rows` anew, each with so many random moves, or fewer where those end the game."""
        for attempt in range(1, _OPENING_ATTEMPTS + 1):
            self.positions[rows] = self._first
            self._roll_dice()
            for ply in range(opening_lengths.max(initial=0) * (attempt < _OPENING_ATTEMPTS)):
                self.play_at_random(rows[(opening_lengths > ply) & ~self.over[rows]])
            ended = self.over[rows]
            if not ended.any():
                return
            rows, opening_lengths = rows[ended], opening_lengths[ended] * 3 // 4


def random_game_length(rules: Rules) -> float:
    """The median number of moves that players make in a few random games, up to 200."""
    episodes, lengths = Episodes(rules, [[]] * 15, np.random.default_rng(0)), np.zeros(15)
    while len(live := np.flatnonzero(~episodes.over)) and lengths.max() < 200:
        episodes.play_at_random(live)
        lengths[live] += 1
    return float(np.median(lengths))

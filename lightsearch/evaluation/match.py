"""A fair match: each opening is played twice, once from either seat."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from lightsearch.evaluation.intervals import mean_interval, wilson_interval
from lightsearch.evaluation.players import Player
from lightsearch.games import Episodes, Rules
from lightsearch.games.episodes import draw_seeds, random_game_length, signs
from lightsearch.jit import Array


@dataclass(frozen=True)
class MatchResult:
    returns: Array  # [N] the player's own
    seats: Array  # [N] 0 where the player had the first seat
    moves: list[list[int]]
    opening: int  # random moves at the start of a game, unless they would end it

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def points(self) -> Array:
        """[N] 1 for a win, 0.5 for a draw, 0 for a loss."""
        return (np.sign(self.returns) + 1) / 2

    @property
    def score(self) -> float:
        return float(self.points.mean())

    @property
    def distinct_games(self) -> int:
        return len({(seat, *moves) for seat, moves in zip(self.seats.tolist(), self.moves, strict=True)})

    @property
    def score_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. A repeated game is no new evidence, so only distinct ones count."""
        return wilson_interval(self.score, self.distinct_games)

    def return_interval(self, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        return mean_interval(self.returns, self.distinct_games, bounds)


def _draw_openings(rules: Rules, count: int, length: int | None, rng: np.random.Generator) -> tuple[list, int]:
    """Without a `length`, the shortest that makes half the openings differ, up to a quarter of a random game."""
    openings = Episodes(rules, [[]] * count, rng)
    lengths = [length] if length is not None else range(1, max(int(random_game_length(rules) / 4), 1) + 1)
    for length in lengths:
        openings.restart(np.arange(count), np.full(count, min(length, rules.max_moves)))
        if 2 * len(set(map(tuple, openings.moves))) >= count:
            break
    return openings.moves, min(length or 0, int(openings.positions.plies.max()))


def match_moves(
    rules: Rules,
    player: Player,
    opponent: Player | None,
    games: int,
    seed: int,
    opening: int | None = None,
    record_progress: Callable[[Array, Array], None] | None = None,
) -> Generator[None, None, MatchResult]:
    """`play_match`, pausing after each batch of moves.

    record_progress: is called before each pause, with [N] the player's returns so far and [N] which games are over.
    """
    rng = np.random.default_rng([seed, 1])  # never the stream of a training run with that seed
    sides = [player, opponent] if opponent else [player]
    opening = 0 if opening is None and not opponent else opening
    openings, opening = _draw_openings(rules, math.ceil(games / len(sides)), opening, rng)
    episodes = Episodes(rules, [openings[game // len(sides)] for game in range(games)], rng)
    seats = np.arange(games) % len(sides)
    while not episodes.over.all():
        for side, choose in enumerate(sides):
            if len(rows := np.flatnonzero(~episodes.over & (episodes.positions.player == seats ^ side))):
                episodes.play(rows, choose(episodes.positions[rows], draw_seeds(rng, len(rows))))
                if record_progress:
                    record_progress(episodes.positions.returns * signs(seats), episodes.over.copy())
                yield
    return MatchResult(episodes.positions.returns * signs(seats), seats, episodes.moves, opening)


def play_match(
    rules: Rules, player: Player, opponent: Player | None, games: int, seed: int, opening: int | None = None
) -> MatchResult:
    """Play `games` games, with no opponent in a game for one. `opening` is the number of random first moves."""
    moves = match_moves(rules, player, opponent, games, seed, opening)
    while True:
        try:
            next(moves)
        except StopIteration as finished:
            return finished.value

"""The batched face of a game, whoever wrote it. `docs/games.md` describes what a game's class provides.

Axes: B positions, W slots (the larger of the game's actions and chance outcomes).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from lightsearch.errors import InputError, as_range, require_whole
from lightsearch.games.identity import GameIdentity, identify_game
from lightsearch.jit import MAX_ACTIONS, Array, inlined, kernel, uniform

CHANCE = -1  # what a game's `player` returns when dice decide
OVER = -2  # the player of a position without legal moves, or at the move limit

REQUIRED_METHODS = ("initial", "player", "legal", "next", "returns", "observation")
DEFAULT_MAX_MOVES = 1000

_ARRAY_FIELDS = ("states", "plies", "player", "returns", "legal", "odds", "observation")


@dataclass(slots=True)
class Positions:
    """B states with all that the rules say about them."""

    states: Array  # [B, S] int64 if the game is compiled, [B] objects otherwise
    plies: Array  # [B] int64: moves made so far, chance outcomes included
    player: Array  # [B] int8: 0, 1, CHANCE or OVER
    returns: Array  # [B] float64: the first player's return so far
    legal: Array  # [B, W] true where a move or outcome is allowed
    odds: Array  # [B, W] float32 probabilities where chance moves; [B, 0] in a game without chance
    observation: Array  # [B, ...] for the player to move; zeros if there is none
    game_identity: GameIdentity

    def __len__(self) -> int:
        return len(self.player)

    def __getitem__(self, rows: Array | slice) -> Positions:
        arrays = {name: getattr(self, name)[rows] for name in _ARRAY_FIELDS}
        return Positions(**arrays, game_identity=self.game_identity)

    def __setitem__(self, rows: Array | slice, other: Positions) -> None:
        self.game_identity.require_same(other.game_identity)
        for name in _ARRAY_FIELDS:
            getattr(self, name)[rows] = getattr(other, name)


@inlined
def draw(weights: Array, fraction: float) -> int:
    """The entry that covers `fraction` of the weights' sum."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    left, last = fraction * total, 0
    for i in range(len(weights)):
        if weights[i] > 0:
            left, last = left - weights[i], i
            if left < 0:
                break
    return last


@kernel
def _draw_rows(weights: Array, seeds: Array, counter: int, out: Array) -> None:
    for b in range(len(out)):
        out[b] = draw(weights[b], uniform(seeds[b], counter))


def sample(weights: Array, seeds: Array, counter: int = 0) -> Array:
    """[B] one column of weights [B, W] per row, in proportion to it, decided by seeds [B] and `counter`."""
    out = np.empty(len(weights), np.int64)
    _draw_rows(np.ascontiguousarray(weights, np.float32), np.full(len(out), seeds, np.int64), counter, out)
    return out


class Rules(ABC):
    """A game's functions, applied to many states at once."""

    compiled = False
    observation_shape: tuple[int, ...]
    observation_dtype: np.dtype

    def __init__(self, game: Any) -> None:
        self.game = game
        self.name: str = getattr(game, "name", type(game).__name__)
        self.num_actions: int = self._whole("num_actions", None, 1, MAX_ACTIONS)
        self.num_outcomes: int = self._whole("num_outcomes", 0, 0, MAX_ACTIONS)
        self.players: int = self._whole("players", 2, 1, 2)
        self.max_moves: int = self._whole("max_moves", DEFAULT_MAX_MOVES, 1, 2**31 - 1)
        self.identity = identify_game(self.name, game)
        self.width = max(self.num_actions, self.num_outcomes)
        for method in REQUIRED_METHODS + (("probabilities",) if self.num_outcomes else ()):
            if not callable(getattr(game, method, None)):
                raise InputError(f"{self.name} has no method {method}(): see docs/games.md")
        bounds = getattr(game, "return_range", (-1, 1) if self.players == 2 else None)
        # Where this is set, returns are 0 until the end, so it also bounds every value.
        self.return_range: tuple[float, float] | None = None
        if bounds is not None:
            low, high = as_range(f"{self.name}.return_range", bounds)
            reach = max(-low, high)
            self.return_range = (-reach, reach) if self.players == 2 else (min(low, 0), max(high, 0))

    def require_own(self, positions: Positions) -> None:
        """Raise unless `positions` come from these rules, or from rules of the same game and parameters."""
        if not isinstance(positions, Positions):
            raise InputError("a game is searched from Positions, such as rules.start(1) or rules.replay([[3, 3]])")
        self.identity.require_same(positions.game_identity)

    def _whole(self, name: str, default: int | None, lowest: int, highest: int) -> int:
        value: Any = getattr(self.game, name, default)
        require_whole(f"{self.name}.{name}", value, lowest, highest)
        return int(value)

    @abstractmethod
    def _initial_states(self, count: int) -> Array: ...

    @abstractmethod
    def _fill(self, positions: Positions, actions: Array | None, observe: bool) -> None:
        """Advance `positions.states` by `actions`, if given, and fill in the other fields."""

    @abstractmethod
    def playout(self, positions: Positions, seeds: Array) -> Array:
        """[B] the first player's return after random moves to the end, or to the move limit."""

    def advance(self, states: Array, plies: Array, actions: Array | None, observe: bool = True) -> Positions:
        """`step` for bare states, which it changes in place. plies [B] counts `actions`, if there are any."""
        count = len(states)
        if actions is not None:
            actions = np.ascontiguousarray(actions, np.int64)
            if actions.shape != (count,):
                raise InputError(f"step takes one action for each of the {count} positions")
        positions = Positions(
            states,
            plies,
            np.empty(count, np.int8),
            np.empty(count, np.float64),
            np.zeros((count, self.width), np.bool_),
            np.zeros((count, self.width if self.num_outcomes else 0), np.float32),
            np.zeros((count, *self.observation_shape) if observe else (count, 0), self.observation_dtype),
            self.identity,
        )
        self._fill(positions, actions, observe)
        return positions

    def start(self, count: int = 1) -> Positions:
        """`count` copies of the first position, where chance may be to move."""
        return self.advance(self._initial_states(count), np.zeros(count, np.int64), None)

    def step(self, positions: Positions, actions: Any) -> Positions:
        """The positions after actions [B], which must be legal."""
        self.require_own(positions)
        return self.advance(positions.states.copy(), positions.plies + 1, actions)

    def roll_dice(self, positions: Positions, seeds: Array) -> list[tuple[Array, Array, Array]]:
        """Draw outcomes in place until chance is nowhere to move: (rows, their plies, outcomes) for each draw."""
        draws: list[tuple[Array, Array, Array]] = []
        while self.num_outcomes and len(rows := np.flatnonzero(positions.player == CHANCE)):
            outcomes = sample(positions.odds[rows], seeds[rows], len(draws))
            positions[rows] = self.step(positions[rows], outcomes)
            draws.append((rows, positions.plies[rows], outcomes))
        return draws

    def replay(self, games: Sequence[Sequence[int]]) -> Positions:
        """The positions after each list of moves, chance outcomes included."""
        positions = self.start(len(games))
        lengths = np.array([len(moves) for moves in games], int)
        for ply in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > ply)
            moves = [games[row][ply] for row in rows.tolist()]
            for row, move in zip(rows, moves, strict=True):
                if not isinstance(move, Integral):
                    kind = type(move).__name__
                    raise InputError(f"move {ply + 1} of position {row} is a {kind}: a position lists whole numbers")
                if not (0 <= int(move) < self.width and positions.legal[row, int(move)]):
                    legal = np.flatnonzero(positions.legal[row]).tolist()
                    reason = f"the legal moves are {legal}" if legal else "the game is already over"
                    raise InputError(f"move {ply + 1} of position {row} is {move}, but {reason}")
            positions[rows] = self.step(positions[rows], moves)
        return positions

    def check_returns(self, positions: Positions) -> None:
        """Refuse returns that break `return_range`, on which proofs and the value head rely."""
        returns, over = positions.returns, positions.player == OVER
        if not np.isfinite(returns).all():
            raise InputError(f"{self.name}.returns() gave NaN or an infinity")
        if self.return_range is None:
            return
        if len(early := returns[~over & (returns != 0)]):
            raise InputError(
                f"{self.name}.returns() gave {early[0]:g} while legal() still had moves: list no moves once "
                "the game is over, or set return_range = None if rewards come along the way"
            )
        if len(beyond := returns[over & (returns != returns.clip(*self.return_range))]):
            raise InputError(
                f"{self.name}.returns() gave {beyond[0]:g}, outside {self.return_range}: "
                "set return_range = (lowest, highest) on the class"
            )

    @cached_property
    def symmetries(self) -> tuple[Array, Array]:
        """Index tables [K, observation size] and [K, actions] that give a sample's K equivalent forms."""
        cells, moves = np.arange(np.prod(self.observation_shape)), np.arange(self.num_actions)
        forms = [(cells, moves)]
        if hasattr(self.game, "symmetries"):
            shape = self._own_observation_shape
            own = int(np.prod(shape))
            for observation, policy in self.game.symmetries(cells[:own].reshape(shape).copy(), moves.copy()):
                form = np.append(observation, cells[own:]).astype(int), np.ravel(policy).astype(int)
                if not (np.array_equal(np.sort(form[0]), cells) and np.array_equal(np.sort(form[1]), moves)):
                    raise InputError(f"{self.name}.symmetries() may only reorder the entries that it is given")
                if not any(np.array_equal(form[0], known) for known, _ in forms):
                    forms.append(form)
        return np.array([form[0] for form in forms]), np.array([form[1] for form in forms])

    @property
    def _own_observation_shape(self) -> tuple[int, ...]:
        return self.observation_shape

    def render(self, state: Any) -> str:
        return str(self.game.render(state) if hasattr(self.game, "render") else state)

    def grid(self, state: Any) -> list[list[tuple[str, int | None]]] | None:
        """Rows of (a cell's text, the move that a click on it makes), if the game has them."""
        if not hasattr(self.game, "grid"):
            return None
        try:
            rows = [[(str(text), None if a is None else int(a)) for text, a in row] for row in self.game.grid(state)]
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}.grid() must give rows of (text, a move or None): {error}") from error
        if len(set(map(len, rows))) != 1 or not rows[0]:
            raise InputError(f"{self.name}.grid() must give rows of one length, with at least one cell")
        return rows

    def move_name(self, state: Any, action: int) -> str:
        return str(self.game.move_name(state, action) if hasattr(self.game, "move_name") else action)

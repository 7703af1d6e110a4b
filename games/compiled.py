"""Rules whose per-state functions are under `@njit`: whole batches and playouts run in kernels."""

from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from lightsearch.errors import InputError
from lightsearch.games.rules import CHANCE, OVER, Positions, Rules, draw
from lightsearch.jit import Array, address_of, caller, cause_of, inlined, kernel, mix, uniform, with_bounds_checks

_words = numba.int64[::1]
_OBSERVE = {np.dtype(kind): numba.none(_words, numba.from_dtype(kind)[::1]) for kind in (np.uint8, np.float32)}
_SIGNATURES = {
    "player": numba.int64(_words),
    "legal": numba.int64(_words, _words),
    "next": numba.none(_words, numba.int64),
    "returns": numba.float64(_words),
    "probabilities": numba.none(_words, numba.float64[::1]),
}
_player, _legal, _next, _returns, _probabilities = map(caller, _SIGNATURES.values())
_observation = caller(*_OBSERVE.values())

# A kernel knows a game by its table: these entries, then scratch space for W moves, W odds and one state.
PLAYER, LEGAL, NEXT, RETURNS, PROBABILITIES, OBSERVATION, WIDTH, MAX_MOVES, SCRATCH = range(9)


@inlined
def scratch(table: Array) -> tuple[Array, Array, Array]:
    """Room for (moves [W], odds [W], a state [S])."""
    odds, state = SCRATCH + table[WIDTH], SCRATCH + 2 * table[WIDTH]
    return table[SCRATCH:odds], table[odds:state].view(np.float64), table[state:]


@inlined
def play(table: Array, state: Array, action: int) -> None:
    _next(table[NEXT], (state, action))


@inlined
def _list_moves(table: Array, state: Array, moves: Array) -> int:
    count = _legal(table[LEGAL], (state, moves))
    if not 0 <= count <= table[WIDTH]:
        raise InputError("legal() must return the number of moves that it wrote")
    return count


@inlined
def survey(table: Array, state: Array, plies: int) -> tuple[int, float, int]:
    """(player or OVER, first player's return, number of moves). Leaves the moves and their odds in scratch."""
    moves, odds, _ = scratch(table)
    count = _list_moves(table, state, moves) if plies < table[MAX_MOVES] else 0
    in_range = True
    for i in range(count):
        in_range &= np.uint64(moves[i]) < np.uint64(table[WIDTH])  # type: ignore[assignment]
    if not in_range:
        raise InputError("legal() must write moves from 0 to num_actions - 1")
    player = _player(table[PLAYER], (state,)) if count else OVER
    if player == CHANCE and table[PROBABILITIES]:
        _probabilities(table[PROBABILITIES], (state, odds))
    return player, _returns(table[RETURNS], (state,)), count


@inlined
def playout(table: Array, start: Array, plies: int, seed: int) -> float:
    """The first player's return after random moves from `start`, which stays intact."""
    moves, odds, state = scratch(table)
    for word in range(len(state)):
        state[word] = start[word]
    for ply in range(plies, table[MAX_MOVES]):
        count = _list_moves(table, state, moves)
        if count == 0:
            break
        if table[PROBABILITIES] and _player(table[PLAYER], (state,)) == CHANCE:
            _probabilities(table[PROBABILITIES], (state, odds))
            play(table, state, moves[draw(odds[:count], uniform(seed, ply))])
        else:
            play(table, state, moves[(mix(seed, ply) >> 31) * count >> 32])
    return _returns(table[RETURNS], (state,))


@kernel
def _playouts(table: Array, states: Array, plies: Array, seeds: Array, out: Array) -> None:
    for b in range(len(states)):
        out[b] = playout(table, states[b], plies[b], seeds[b])


@inlined
def describe(table: Array, state: Array, plies: int, legal: Array, odds: Array, seen: Array) -> tuple[int, float]:
    """(player or OVER, first player's return). Fills in legal, odds and the observation, which are zeros or empty."""
    moves, chances, _ = scratch(table)
    player, returns, count = survey(table, state, plies)
    for i in range(count):
        legal[np.uint64(moves[i])] = True
    if player == CHANCE and len(odds):
        for i in range(count):
            odds[moves[i]] = chances[i]
    elif player >= 0 and len(seen):
        _observation(table[OBSERVATION], (state, seen))
    return player, returns


@kernel
def _fill_positions(
    table: Array,
    actions: Array,
    states: Array,
    plies: Array,
    player: Array,
    returns: Array,
    legal: Array,
    odds: Array,
    observation: Array,
) -> None:
    for b in range(len(states)):
        if len(actions):
            if not 0 <= actions[b] < table[WIDTH]:
                raise InputError("an action lies outside 0 to num_actions - 1")
            play(table, states[b], actions[b])
        player[b], returns[b] = describe(table, states[b], plies[b], legal[b], odds[b], observation[b])


def jitted(game: Any, name: str) -> Any:
    """The game's function of this name if it is under `@njit`, and otherwise None."""
    function = getattr(game, name, None)
    function = getattr(function, "__func__", function)
    return function if hasattr(function, "py_func") else None


@inlined
def _no_probabilities(state: Array, out: Array) -> None:
    pass


_NO_ACTIONS = np.empty(0, np.int64)


class CompiledRules(Rules):
    compiled = True

    def __init__(self, game: Any, check_bounds: bool = False) -> None:
        super().__init__(game)
        self._first = np.asarray(game.initial())
        if self._first.dtype != np.int64 or self._first.ndim != 1:
            raise InputError(f"{self.name} is compiled, so initial() must return a flat int64 array")
        self.observation_dtype = np.dtype(getattr(game, "observation_dtype", np.float32))
        if self.observation_dtype not in _OBSERVE or not hasattr(game, "observation_shape"):
            raise InputError(f"{self.name} needs an observation_shape, and observation_dtype uint8 or float32")
        self.observation_shape = tuple(game.observation_shape)

        self.table = np.zeros(SCRATCH + 2 * self.width + len(self._first), np.int64)
        self.table[WIDTH], self.table[MAX_MOVES] = self.width, self.max_moves
        # What each caller above calls, which also keeps the addresses valid.
        self.callees: dict[str, Any] = {"_probabilities": _no_probabilities}
        signatures = _SIGNATURES | {"observation": _OBSERVE[self.observation_dtype]}
        for entry, (name, signature) in enumerate(signatures.items()):
            if entry == PROBABILITIES and not self.num_outcomes:
                continue
            if (function := jitted(game, name)) is None:
                raise InputError(f"{self.name}.next is under @njit, so {name} must be too")
            if check_bounds:
                function = with_bounds_checks(function)
            try:
                self.table[entry], self.callees[f"_{name}"] = address_of(function, signature)
            except (NumbaError, TypeError) as error:
                raise InputError(f"{self.name}.{name} does not compile for {signature}: {cause_of(error)}") from error

    def _initial_states(self, count: int) -> Array:
        return np.tile(self._first, (count, 1))

    def check_states(self, states: Array) -> None:
        if states.dtype != np.int64 or states.shape[1:] != self._first.shape:
            raise InputError(f"states of {self.name} are int64 [B, {len(self._first)}], not {list(states.shape)}")

    def _fill(self, positions: Positions, actions: Array | None, observe: bool) -> None:
        p = positions
        self.check_states(p.states)
        observation = p.observation.reshape(len(p), -1 if p.observation.size else 0)
        actions = _NO_ACTIONS if actions is None else actions
        _fill_positions(
            self.table.copy(), actions, p.states, p.plies, p.player, p.returns, p.legal, p.odds, observation
        )

    def playout(self, positions: Positions, seeds: Array) -> Array:
        self.require_own(positions)
        self.check_states(positions.states)
        out, seeds = np.empty(len(positions), np.float64), np.full(len(positions), seeds, np.int64)
        _playouts(self.table.copy(), np.ascontiguousarray(positions.states), positions.plies.copy(), seeds, out)
        return out

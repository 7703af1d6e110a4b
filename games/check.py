"""Find what is wrong with a game by playing it at random."""

import copy
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lightsearch.errors import InputError, describe
from lightsearch.games.catalogue import BUILT_IN, make_rules
from lightsearch.games.check_observations import check_observations
from lightsearch.games.compiled import CompiledRules
from lightsearch.games.rules import CHANCE, OVER, Positions, Rules
from lightsearch.games.spaces import ENV_VERSION

_MOVES_PER_GAME = 2000


@dataclass
class GameReport:
    """`problems` stop the game from being trained on; `notes` do not."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


def _alike(one: Positions, other: Positions) -> bool:
    names = ("player", "returns", "legal", "odds", "observation")
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names)


class _Playtest:
    def __init__(self, rules: Rules) -> None:
        self.rules, self.rng = rules, np.random.default_rng(0)
        self.moves: list[int] = []  # of the game in hand
        self.returns: list[float] = []
        self.lengths: list[int] = []
        self.movers: set[int] = set()
        self.masks: dict[bytes, bytes] = {}  # observation -> legal moves
        self.unfinished = 0
        self.hides_moves = False
        self.untested = set(range(1, len(rules.symmetries[0])))  # symmetries that no game has followed to its end

    def require(self, condition: Any, problem: str) -> None:
        if not condition:
            raise InputError(f"{self.rules.name}.{problem}")

    def inspect(self, position: Positions) -> None:
        rules, player, legal = self.rules, position.player[0], position.legal[0]
        rules.check_returns(position)
        allowed = {*range(rules.players), OVER} | ({CHANCE} if rules.num_outcomes else set())
        self.require(player in allowed, f"player() gave {player}, which is not a player of this game")
        if not rules.compiled and player != OVER:
            listed = list(rules.game.legal(position.states[0]))
            self.require(len(listed) == legal.sum(), "legal() must list each legal move once; it is not a mask")
        if player == CHANCE:
            odds = position.odds[0]
            self.require(odds.min() >= 0 and abs(odds.sum() - 1) < 1e-3, f"probabilities() sum to {odds.sum():g}")
        elif player != OVER:
            self.require(not legal[rules.num_actions :].any(), "legal() lists a move past num_actions")
            self.require(np.isfinite(position.observation).all(), "observation() holds NaN or an infinity")
            mask = legal.tobytes()
            self.hides_moves |= self.masks.setdefault(position.observation.tobytes(), mask) != mask
            self.movers.add(int(player))

    def advance(self, position: Positions) -> Positions:
        rules = self.rules
        weights = position.odds[0] if position.player[0] == CHANCE else position.legal[0]
        action = int(self.rng.choice(rules.width, p=weights / weights.sum(dtype=float)))
        self.moves.append(action)
        rules.move_name(position.states[0], action)
        after = rules.step(position, [action])
        intact = _alike(position, rules.advance(position.states.copy(), position.plies, None))
        self.require(intact, "next() changes the state that it is given, or self: return a new state instead")
        repeatable = _alike(after, rules.step(position, [action]))
        self.require(repeatable, "next() gives different states for one move: let CHANCE be a player instead")
        return after

    def check_symmetries(self, line: list[Positions]) -> None:
        """A mirrored game must mirror this one, and a mirrored position that was seen must have mirrored moves."""
        rules, actions = self.rules, self.rules.num_actions
        false = "symmetries() gives a form that the rules do not share, or reorders moves and cells unalike"
        for number, (cells, moves) in list(enumerate(zip(*rules.symmetries, strict=True)))[1:]:
            for position in line:
                mask = self.masks.get(position.observation.ravel()[cells].tobytes())
                if mask and position.player[0] >= 0 and not self.hides_moves:
                    self.require(mask[:actions] == position.legal[0, moves].tobytes(), false)
            twin, mirrored = line[0], np.argsort(moves)
            for ply, position in enumerate(line):
                seen = np.array_equal(twin.observation.ravel(), position.observation.ravel()[cells])
                if position.player[0] == CHANCE or (ply == 0 and not seen):
                    break
                same_moves = np.array_equal(twin.legal[0, :actions], position.legal[0, moves])
                self.require(seen and same_moves and twin.returns == position.returns, false)
                if ply < len(self.moves):
                    twin = rules.step(twin, [mirrored[self.moves[ply]]])
            else:
                self.untested.discard(number)

    def play_one(self, rebuilt: Rules) -> None:
        """`rebuilt` is the same game made anew, as it is when a run is resumed or loaded."""
        self.moves, line = [], [self.rules.start(1)]
        limit = min(self.rules.max_moves, _MOVES_PER_GAME)
        self.inspect(line[0])
        self.require(line[0].player[0] != OVER, "legal() has no move at the start of the game")
        while line[-1].player[0] != OVER and len(self.moves) < limit:
            line.append(self.advance(line[-1]))
            self.inspect(line[-1])
        self.rules.render(line[-1].states[0])
        self.rules.grid(line[-1].states[0])
        self.check_symmetries(line)
        twin = rebuilt.start(1)
        for position, move in zip(line, self.moves[:20], strict=False):
            self.require(_alike(position, twin), "initial() or __init__ is random: let CHANCE set the game up instead")
            twin = rebuilt.step(twin, [move])
        self.unfinished += int(len(self.moves) == limit)
        self.returns.append(float(line[-1].returns[0]))
        self.lengths.append(len(self.moves))

    def notes(self) -> list[str]:
        notes = {
            f"{self.unfinished} of {len(self.lengths)} random games had not ended by move {max(self.lengths)}; "
            "a game is cut off at max_moves": self.unfinished,
            f"every random game returned {self.returns[0]:g}, so learning may find no signal": (
                len(set(self.returns)) == 1 < len(self.returns)
            ),
            "the second player never moved: set players = 1 if there is none": len(self.movers) < self.rules.players,
            f"{len(self.untested)} of the symmetries could not be tested, because chance moves or the start is not "
            "symmetric: make sure of them, as a false one spoils training": self.untested,
            "positions with different legal moves share an observation, which hides part of the state": (
                self.hides_moves
            ),
        }
        return [note for note, applies in notes.items() if applies]


def check_game(
    game: Any,
    arguments: dict[str, Any] | None = None,
    games: int = 50,
    seconds: float = 5,
    *,
    searches_state: bool = True,
    version: int = ENV_VERSION,
) -> GameReport:
    """Play up to `games` random games of whatever `make_rules` takes, for about `seconds`, and test its observation.

    searches_state: whether search will step the real state, so that hidden state is a problem.
    version: a run's `env_version`. Runs of version 1 began without the test, and must still resume.
    """
    report, playtest = GameReport(), None
    if isinstance(game, str):
        make_rules(game, **arguments or {})  # a mistyped name is no fault of a game
    try:
        rules = make_rules(game, **arguments or {})
        is_built_in = type(rules.game) in BUILT_IN.values()
        if rules.compiled and not is_built_in:
            rules = CompiledRules(copy.copy(rules.game), check_bounds=True)
        playtest, deadline = _Playtest(rules), time.monotonic() + seconds
        while not playtest.lengths or (len(playtest.lengths) < games and time.monotonic() < deadline):
            playtest.play_one(make_rules(game, **arguments or {}) if len(playtest.lengths) < 8 else rules)
        playtest.moves = []  # an error from here on is not in that game
        if version > 1 and not is_built_in:
            report.problems, report.notes = check_observations(rules, searches_state)
    except Exception as error:  # whatever the user's code raises is a finding
        problem = describe(error, "the game")
        moves = playtest.moves if playtest else []
        trail = moves if len(moves) <= 60 else f"[..., {str(moves[-60:])[1:]}"
        report.problems.append(f"{problem} (after the moves {trail})" if moves else problem)
        return report
    report.notes += playtest.notes()
    report.notes += [f"OpenSpiel: {warning}" for warning in getattr(rules.game, "load_warnings", ())]
    report.facts = {
        "name": rules.name,
        "players": rules.players,
        "actions": rules.num_actions,
        "observation_shape": list(rules.observation_shape),
        "symmetries": len(rules.symmetries[0]),
        "compiled": rules.compiled,
        "random_games": len(playtest.lengths),
        "mean_length": float(np.mean(playtest.lengths)),
        "mean_return": float(np.mean(playtest.returns)),
    }
    return report

"""Detect observations that hide part of a game's state.

Games are played in pairs that differ in one move or chance outcome, and otherwise take the same actions. Two
positions with one observation are aliased. If an action then has different results, the observation omits state.

That state is hidden only if the player's earlier observations and actions were equal too. Otherwise the player can
remember it, as with a repetition rule, and search sees nothing that the player does not know.
"""

import time
from dataclasses import dataclass

import numpy as np

from lightsearch.games.episodes import draw_seeds
from lightsearch.games.rules import CHANCE, OVER, Positions, Rules, sample
from lightsearch.jit import Array

_PAIR_COUNT = 48
_MAX_DEAL_COUNT = 2048
_MAX_OBSERVATION_BYTES = 2**26  # of one batch
_TIMEOUT_SECONDS = 10  # only a very slow game reaches it, so the verdict does not depend on the machine
_MAX_DISTINCT_DECISIONS = 4  # a pair whose observations differ this often in a row is made identical again
_MIN_FORK_PROBABILITY = 0.02
# A game for one may show a window of a longer input, if no unseen part takes effect within this many moves.
_SINGLE_PLAYER_HORIZON = 2
_MAX_SHOWN_MOVES = 40
_MAX_INVISIBLE_FRACTION = 0.1
_MAX_DEAL_STEP_COUNT = 1000  # steps in which only chance moves, as in shuffling a large deck
_SHORT_STEP_COUNT = 30  # enough to measure that fraction


@dataclass
class Aliasing:
    """Two sequences of moves that lead to one observation, and what differs at or after it."""

    moves: list[int]
    other_moves: list[int]
    difference: str
    is_hidden: bool  # whether the player's earlier observations and actions were equal too
    fraction: float = 0.0  # of the pairs of players' moves: those with different results, but equal observations

    def format_evidence(self) -> str:
        shown = [
            str(moves) if len(moves) <= _MAX_SHOWN_MOVES else f"[..., {str(moves[-_MAX_SHOWN_MOVES:])[1:]}"
            for moves in (self.moves, self.other_moves)
        ]
        return f"the moves {shown[0]} and {shown[1]} give one observation, but different {self.difference}"


def _compare_rows(first: Array, second: Array) -> Array:
    """Return [B] whether rows are equal up to rounding."""
    equal = np.isclose(first, second, 1e-5, 1e-7) if first.dtype.kind == "f" else first == second
    return np.asarray(equal.all(tuple(range(1, equal.ndim))))


def _find_aliased_deals(rules: Rules, start: Positions) -> Array:
    """Return [N, 2] outcomes of a first chance move that give one observation.

    Where that move deals all the cards, as a seed does, two random outcomes would seldom look alike.
    """
    deals = []
    if start.player[0] == CHANCE:
        bytes_per_position = start.observation.nbytes + start.legal.nbytes + start.odds.nbytes
        outcomes = np.flatnonzero(start.odds[0])[: min(_MAX_DEAL_COUNT, _MAX_OBSERVATION_BYTES // bytes_per_position)]
        dealt = rules.step(start[np.zeros(len(outcomes), int)], outcomes)
        first_outcomes: dict[tuple[int, bytes], int] = {}
        for outcome, player, observation in zip(outcomes.tolist(), dealt.player, dealt.observation, strict=True):
            first_outcome = first_outcomes.setdefault((player, observation.tobytes()), outcome)
            if player >= 0 and first_outcome != outcome:
                deals.append((first_outcome, outcome))
    return np.array(deals, int).reshape(-1, 2)


class _PairedGames:
    """P pairs of games; `games[0]` and `games[1]` hold the two members of each."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.rng = np.random.default_rng(0)
        self.start = rules.start()
        self.aliased_deals = _find_aliased_deals(rules, self.start)
        pair_count = int(np.clip(_MAX_OBSERVATION_BYTES // self.start.observation.nbytes, 1, _PAIR_COUNT))
        self.games = [rules.start(pair_count), rules.start(pair_count)]
        self.moves: list[list[list[int]]] = [[[] for _ in range(pair_count)] for _ in range(2)]
        self.fork_probabilities = self._sample_fork_probabilities(pair_count)
        self.is_forked = np.zeros(pair_count, np.bool_)
        self.distinct_decisions = np.zeros(pair_count, int)
        self.remaining_horizon = np.zeros(pair_count, int)  # players' moves whose results must still be equal
        self.aliased_plies = np.zeros(pair_count, int)
        self.has_seen_difference = np.zeros((pair_count, rules.players), np.bool_)
        self.is_hidden = np.zeros(pair_count, np.bool_)  # from the player at `aliased_plies`
        self.has_invisible_fork = np.zeros(pair_count, np.bool_)  # a player's, which no observation has shown yet
        self.aliasing: Aliasing | None = None
        self.player_fork_count = 0
        self.invisible_fork_count = 0

    def _sample_fork_probabilities(self, count: int) -> Array:
        return _MIN_FORK_PROBABILITY ** self.rng.random(count)

    def _sample_actions(self, weights: Array) -> Array:
        return sample(weights, draw_seeds(self.rng, len(weights)))

    def _choose_actions(self) -> tuple[Array, Array]:
        """Return the actions [2, P], equal where possible unless the pair forks, and [P] whether it forks."""
        options = [
            np.where((game.player == CHANCE)[:, None], game.odds > 0, game.legal) if game.odds.size else game.legal
            for game in self.games
        ]
        common = options[0] & options[1]
        has_common = common.any(1)
        actions = self._sample_actions(np.where(has_common[:, None], common, options[0]))
        alternatives = options[1].copy()
        alternatives[np.arange(len(actions)), actions] = False
        forks = ~self.is_forked & alternatives.any(1) & (self.rng.random(len(actions)) < self.fork_probabilities)
        other_actions = np.where(forks | ~has_common, self._sample_actions(alternatives), actions)
        if len(self.aliased_deals):  # half of the pairs keep random deals, which another player may not tell apart
            rows = np.flatnonzero(forks & (self.games[0].plies == 0) & (np.arange(len(forks)) % 2 == 0))
            actions[rows], other_actions[rows] = self.rng.choice(self.aliased_deals, len(rows)).T
        return np.stack([actions, other_actions]), forks

    def _record_differences(self, rows: Array, differences: dict[str, Array]) -> None:
        for difference, is_different in differences.items():
            for row in np.flatnonzero(rows & is_different):
                self.invisible_fork_count += int(self.has_invisible_fork[row])
                self.has_invisible_fork[row] = False
                is_hidden = bool(self.is_hidden[row])
                if self.aliasing is None or (is_hidden and not self.aliasing.is_hidden):
                    moves, other_moves = (member[row][: self.aliased_plies[row]] for member in self.moves)
                    self.aliasing = Aliasing(moves, other_moves, difference, is_hidden)

    def _mark_seen_difference(self, rows: Array) -> None:
        """Record that the player to move can tell the games of a pair apart. rows: [P] whether to do so."""
        self.has_seen_difference[rows, self.games[0].player[rows]] = True

    def _compare_results(self, before: list[Positions]) -> None:
        first, second = self.games
        rewards = [after.returns - earlier.returns for after, earlier in zip(self.games, before, strict=True)]
        rounding_error = 1e-6 * np.maximum(abs(first.returns), abs(second.returns))
        differences = {
            "rewards for the same actions": abs(rewards[0] - rewards[1]) > rounding_error,
            "endings or turns after the same actions": first.player != second.player,
            "legal moves or chance outcomes after the same actions": ~_compare_rows(first.legal, second.legal),
            "probabilities after the same actions": ~_compare_rows(first.odds, second.odds),
        }
        if self.rules.players == 2:
            differences["observations after the same actions"] = ~_compare_rows(first.observation, second.observation)
        self._record_differences(self.remaining_horizon > 0, differences)
        self.remaining_horizon[np.any(list(differences.values()), 0)] = 0

    def _find_aliased(self, player_forks: Array) -> None:
        first, second = self.games
        is_decision = self.is_forked & (first.player >= 0) & (first.player == second.player)
        is_aliased = is_decision & (first.observation == second.observation).reshape(len(first), -1).all(1)
        self.player_fork_count += int((player_forks & is_decision).sum())
        self.has_invisible_fork |= player_forks & is_aliased
        self.has_invisible_fork[is_decision & ~is_aliased] = False
        self._mark_seen_difference(is_decision & ~is_aliased)
        self.is_hidden[is_aliased] = ~self.has_seen_difference[is_aliased, first.player[is_aliased]]
        self.remaining_horizon = np.maximum(self.remaining_horizon - is_decision, 0)
        self.remaining_horizon[is_aliased] = _SINGLE_PLAYER_HORIZON if self.rules.players == 1 else 1
        self.aliased_plies[is_aliased] = first.plies[is_aliased]
        self.distinct_decisions = np.where(is_aliased, 0, self.distinct_decisions + is_decision)
        self._record_differences(is_aliased, {"legal moves": ~_compare_rows(first.legal, second.legal)})

    def _restart_pairs(self) -> None:
        """Restart the finished games, and make pairs identical again once they have visibly diverged."""
        first, second = self.games
        is_over = first.player == OVER
        has_diverged = (first.player != second.player) | (self.distinct_decisions >= _MAX_DISTINCT_DECISIONS)
        rows = np.flatnonzero(is_over | has_diverged)
        first[np.flatnonzero(is_over)] = self.start
        second[rows] = first[rows]
        for row in rows:
            self.moves[0][row] = self.moves[0][row][: first.plies[row]]
            self.moves[1][row] = self.moves[0][row].copy()
        self.is_forked[rows] = False
        self.has_seen_difference[rows] = False
        self.has_invisible_fork[rows] = False
        self.distinct_decisions[rows] = 0
        self.remaining_horizon[rows] = 0
        self.fork_probabilities[rows] = self._sample_fork_probabilities(len(rows))

    def step(self) -> None:
        before = self.games
        actions, forks = self._choose_actions()
        has_other_action = actions[0] != actions[1]
        self.remaining_horizon[has_other_action] = 0
        self._mark_seen_difference(has_other_action & (before[0].player >= 0))
        self.games = [self.rules.step(game, own) for game, own in zip(before, actions, strict=True)]
        for member_moves, member_actions in zip(self.moves, actions.tolist(), strict=True):
            for moves, action in zip(member_moves, member_actions, strict=True):
                moves.append(action)
        self.is_forked |= forks
        self._compare_results(before)
        self._find_aliased(forks & (before[0].player >= 0))
        self._restart_pairs()


def find_aliasing(rules: Rules, step_count: int = 160) -> Aliasing | None:
    """Return evidence that the observation omits state, preferably hidden state, if seeded random play finds any.

    The games of a pair have made equally many moves, so a move counter that the observation omits is not reported.
    step_count: the number of steps in which a player moves.
    """
    pairs = _PairedGames(rules)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    for _ in range(step_count + _MAX_DEAL_STEP_COUNT):
        if step_count == 0 or time.monotonic() > deadline:
            break
        step_count -= bool((pairs.games[0].player >= 0).any())
        pairs.step()
    if pairs.aliasing:
        pairs.aliasing.fraction = pairs.invisible_fork_count / max(pairs.player_fork_count, 1)
    return pairs.aliasing


def check_observations(rules: Rules, searches_state: bool) -> tuple[list[str], list[str]]:
    """Return (problems, notes) about state that the observation hides.

    searches_state: whether search steps the real state, as AlphaZero does, and so would see what is hidden.
    """
    has_perfect_information = getattr(rules.game, "perfect_information", False)
    aliasing = find_aliasing(rules, _SHORT_STEP_COUNT) if has_perfect_information else find_aliasing(rules)
    if aliasing is None:
        return [], []
    evidence = aliasing.format_evidence()
    finding = f"{rules.name}'s observation hides part of the state: {evidence}"
    if aliasing.is_hidden and searches_state and not has_perfect_information:
        advice = (
            "AlphaZero searches the real state, and so would see what the player cannot. Add that part to "
            "observation(), or let chance decide it only when it is revealed. If the players know the whole state, "
            "set perfect_information = True on the class; if they must not, train with algo=muzero"
        )
        return [f"{finding}. {advice}"], []
    if aliasing.fraction > _MAX_INVISIBLE_FRACTION and (has_perfect_information or searches_state):
        consequence = f"It is equal after {aliasing.fraction:.0%} of pairs of moves, so an agent would train blind"
        return [f"{finding}. {consequence}"], []
    if aliasing.is_hidden:
        return [], [finding]
    return [], [f"{rules.name}'s observation omits history that the rules use, so only search sees it: {evidence}"]

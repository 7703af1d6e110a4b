"""One game between a human and an agent, for the terminal and the browser."""

import numpy as np

from lightsearch.agent import Agent
from lightsearch.games import CHANCE, Episodes
from lightsearch.games.episodes import draw_seeds
from lightsearch.mcts import SearchResult


class Table:
    """latest_dice: the names of chance's outcomes since the last move."""

    def __init__(self, agent: Agent, simulations: int | None, seed: int | None) -> None:
        self.agent, self.rules, self._simulations = agent, agent.rules, simulations
        self._rng = np.random.default_rng(seed)
        self.restart()

    def restart(self) -> None:
        self.game, self._told = Episodes(self.rules, [[]], self._rng), self.rules.start()
        self._tell_dice()

    def _tell_dice(self) -> None:
        self.latest_dice = []
        for move in self.game.moves[0][self._told.plies[0] :]:
            if self._told.player[0] == CHANCE:
                self.latest_dice.append(self.rules.move_name(self._told.states[0], move))
            self._told = self.rules.step(self._told, [move])

    @property
    def player(self) -> int:
        return int(self.game.positions.player[0])

    def moves(self) -> dict[int, str]:
        """The legal ones, with their names. Those that share a name are told apart by their numbers."""
        actions = np.flatnonzero(self.game.positions.legal[0]).tolist()
        names = [" ".join(self.rules.move_name(self.game.positions.states[0], action).split()) for action in actions]
        return {a: name if names.count(name) == 1 else f"{name}#{a}" for a, name in zip(actions, names, strict=True)}

    def play(self, action: int) -> None:
        self.game.play(np.array([0]), np.array([action]))
        self._tell_dice()

    def search(self) -> SearchResult:
        return self.agent.analyse(self.game.positions, self._simulations, seed=int(draw_seeds(self._rng, 1)[0]))

    def opinion(self, result: SearchResult) -> str:
        verdict = "proven" if result.proven[0] else "expected"
        return f"{self.moves()[int(result.action[0])]} (its {verdict} return: {result.value[0]:+.2f})."

    def ending(self, seat: int | None) -> str:
        returns = float(self.game.positions.returns[0])
        if self.rules.players == 1 or returns == 0:
            return "A draw." if self.rules.players == 2 else f"Return: {returns:g}"
        if seat is None:
            return f"The {'first' if returns > 0 else 'second'} player wins."
        return "You win." if seat == (returns < 0) else "The agent wins."

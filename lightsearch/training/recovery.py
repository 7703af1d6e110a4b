"""What an agent's run can save after an iteration has failed or hung."""

from types import CodeType
from typing import Any

from lightsearch.training.best import BestEpisode
from lightsearch.training.loop import TrainingLoop
from lightsearch.training.terms import Terms

DROPPED_GAMES = "dropped_games"  # a checkpoint's key: true if it was saved without the games in progress


class AgentRecovery:
    """A `Recovery`. The user's code runs only where the weights, the optimisers and the buffer's rows are whole."""

    def __init__(self, loop: TrainingLoop) -> None:
        self._loop = loop

    def begin_iteration(self) -> None:
        pass

    def get_progress(self) -> object:
        return self._loop.steps, self._loop.learner.updates

    def repair(self, call_stack: set[CodeType]) -> dict[str, Any] | None:
        loop = self._loop
        user_code_callers = (
            loop.collect,
            loop.objective.refresh,
            loop.objective.losses,
            Terms.forward,
            loop.strength.advance,
        )
        if call_stack.isdisjoint(function.__code__ for function in user_code_callers):
            return None
        if not all(parameter.isfinite().all() for parameter in loop.learner.network.parameters()):
            return None
        best = BestEpisode()  # the collector's own replays its episode through the game, which may fail again
        best.record = loop.collector.best.record
        loop.collector.best = best
        if loop.collect.__code__ not in call_stack:
            return {}
        # Some games have moved and others have not. A resume truncates them all, and keeps their steps.
        return {"collector": {"steps": loop.steps, "games": loop.collector.games}, DROPPED_GAMES: True}

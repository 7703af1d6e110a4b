"""What a language model's run can save after a step has failed or hung."""

import copy
from types import CodeType
from typing import Any

from lightsearch.tuning.trainer import Tuner


class TuningRecovery:
    """A `Recovery`. Collection changes only the curriculum, so rolling that back gives the last step's exact state."""

    def __init__(self, tuner: Tuner) -> None:
        self._tuner = tuner
        self._curriculum_state: dict[str, Any] = {}

    def begin_iteration(self) -> None:
        self._curriculum_state = {key: copy.copy(value) for key, value in self._tuner.curriculum.state().items()}

    def get_progress(self) -> object:
        return self._tuner.steps, self._tuner.curriculum.tokens, self._tuner.learner.updates

    def repair(self, call_stack: set[CodeType]) -> dict[str, Any] | None:
        if self._tuner.curriculum.collect.__code__ in call_stack:
            self._tuner.curriculum.restore(self._curriculum_state)
            return {}
        is_step_complete = self._tuner.look.__code__ in call_stack
        return {} if is_step_complete else None

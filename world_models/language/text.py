"""What the local and the server back end share: prompts in, and text out."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lightsearch.errors import InputError, numbered
from lightsearch.games.reasoning.problem import as_problem
from lightsearch.mcts import Point, Prompt
from lightsearch.mcts.sequences.sampler import QueuedSampler
from lightsearch.world_models.language.chat import Chat, get_prefill
from lightsearch.world_models.language.decoding import Detokenizer, decode
from lightsearch.world_models.language.sampling import Sampling

__all__ = ["Chat", "Sampling", "TextSampler", "decode", "decode_response"]

_LEAST_ROOM = 16  # a prompt that leaves fewer tokens than this is too long


def decode_response(sampler: Any, point: Point) -> str:
    """Return the text to grade for the response up to `point`, from any sampler that has `decode`."""
    return sampler.decode_response(point) if hasattr(sampler, "decode_response") else sampler.decode(point.tokens)


class TextSampler(QueuedSampler):
    """An observation is a question, a list of chat messages, or a `Problem`."""

    def __init__(
        self, tokenizer: Any, context: int | None, sampling: Sampling, end_token_ids: Iterable[int] = ()
    ) -> None:
        self.tokenizer = tokenizer
        self.context = context or sys.maxsize
        self.sampling = sampling
        self._chat = Chat(tokenizer, sampling)
        self._detokenizer = Detokenizer(tokenizer, end_token_ids)

    def decode(self, tokens: Any) -> str:
        """Return the text of `tokens`, without end-of-sequence and padding tokens."""
        return self._detokenizer.decode(tokens)

    def decode_response(self, point: Point) -> str:
        """Return the response up to `point` as a verifier sees it: after its prefill, and up to a stop sequence."""
        prefill = get_prefill(as_problem(point.prompt.observation), self.sampling)
        return self._detokenizer.decode_response(point.tokens, point.finished, prefill, self.sampling.stop)

    def _fit_to_context(self, token_count: int) -> int:
        """Return `token_count`, or the context length if that is less."""
        return min(token_count, self.context)

    def prompt(self, observation: Any) -> Prompt:
        tokens = np.array(self._chat.encode_prompt(as_problem(observation)), np.int64)
        limit = self._fit_to_context(len(tokens) + self.sampling.max_tokens) - len(tokens)
        if limit < min(self.sampling.max_tokens, _LEAST_ROOM):
            raise InputError(f"its {len(tokens):,} tokens leave no room to answer in a context of {self.context:,}")
        return Prompt(observation, limit, tokens)

    def start(self, observations: Sequence[Any]) -> list[Point]:
        if isinstance(observations, str | dict):
            raise InputError("observations are a list: put a single question in brackets")
        roots, faults = [], {}
        for index, observation in enumerate(observations):
            try:
                roots.append(Point.root(self.prompt(observation)))
            except InputError as error:
                faults[getattr(observation, "number", None) or index + 1] = str(error)
        if faults:
            raise InputError(numbered("prompt", faults))
        return roots

"""From logits to tokens, by each branch's own random numbers."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsearch.errors import NotFiniteError
from lightsearch.mcts.sequences.sampler import Request
from lightsearch.world_models.language.stopping import ends_with_stop
from lightsearch.world_models.language.text import Sampling

_BIN = 256
_LOGITS_AT_ONCE = 2**20  # on a CPU: few enough to stay in its cache


class Draft:
    """A branch that is being drawn. tokens: the prompt and the response so far."""

    def __init__(self, request: Request) -> None:
        self.request, self.random = request, random.Random(request.seed).random
        self.tokens: list[int] = request.node.prompt.tokens.tolist() + request.node.tokens.tolist()
        self.log_probabilities: list[float] = []
        self.longest = len(self.tokens) + request.max_tokens

    @property
    def done(self) -> bool:
        return self.request.end is not None


def _invert(cumulative: Tensor, shares: Tensor) -> Tensor:
    """[R, 1] the first place where each row passes that share of its total."""
    total = cumulative[:, -1:]
    target = torch.minimum(shares * total, total.nextafter(torch.zeros_like(total)))
    return (cumulative <= target).sum(1, keepdim=True)


def _draw(weights: Tensor, drafts: list[Draft]) -> Tensor:
    """[R, 1] tokens in proportion to weights [R, V]: a bin and then a token, which spares a long running sum."""
    shares = torch.tensor([(draft.random(), draft.random()) for draft in drafts], device=weights.device)
    spare = -weights.shape[1] % _BIN
    bins = (torch.nn.functional.pad(weights, (0, spare)) if spare else weights).unflatten(1, (-1, _BIN))
    chosen = _invert(bins.sum(2).cumsum(1), shares[:, :1])
    inside = bins[torch.arange(len(bins), device=bins.device), chosen[:, 0]]
    return chosen * _BIN + _invert(inside.cumsum(1), shares[:, 1:])


def choose(logits: Tensor, drafts: list[Draft], sampling: Sampling) -> tuple[Tensor, Tensor]:
    """Tokens [R, 1] for logits [R, V], and their log-probabilities before temperature, top-k, top-p and min-p."""
    logits = logits.float()
    weights = probabilities = logits.softmax(1)
    if sampling.temperature < 1e-5:
        return (tokens := logits.argmax(1, keepdim=True)), probabilities.gather(1, tokens).log()
    if sampling.temperature != 1:
        weights = (logits / sampling.temperature).softmax(1)
    if 0 < sampling.top_k < weights.shape[1]:
        weights = weights * (weights >= weights.topk(sampling.top_k).values[:, -1:])
    nucleus = sampling.top_p * weights.sum(1) if sampling.top_p < 1 else None  # of the mass before min_p
    if sampling.min_p:
        weights = weights * (weights >= sampling.min_p * weights.amax(1, keepdim=True))
    tokens = _draw(weights, drafts)
    if nucleus is not None:  # by rejection, which needs no sorting
        rows = torch.arange(len(drafts), device=logits.device)
        while len(rows):
            weights = weights * (weights > weights.gather(1, tokens[rows]))
            outside = weights.sum(1) >= nucleus[rows]
            rows, weights = rows[outside], weights[outside]
            if len(rows):
                tokens[rows] = _draw(weights, [drafts[row] for row in rows.tolist()])
    return tokens, probabilities.gather(1, tokens).clamp(min=1e-38).log()


class Drawer:
    """Adds a token to each draft, and ends those that are complete."""

    def __init__(self, sampling: Sampling, end_tokens: set[int], decode: Callable[[Any], str]) -> None:
        self._sampling, self._end_tokens, self._decode = sampling, end_tokens, decode

    def __call__(self, drafts: list[Draft], logits: Tensor) -> None:
        """logits: [R, V], a row for each draft."""
        rows = max(_LOGITS_AT_ONCE // logits.shape[1], 8) if logits.is_cpu else max(len(drafts), 1)
        for first in range(0, len(drafts), rows):
            some = drafts[first : first + rows]
            tokens, values = choose(logits[first : first + rows], some, self._sampling)
            for draft, token, value in zip(some, tokens[:, 0].tolist(), values[:, 0].tolist(), strict=True):
                if not math.isfinite(value):
                    raise NotFiniteError("the model gave NaN or infinite logits")
                draft.tokens.append(token)
                draft.log_probabilities.append(value)
                response_start = len(draft.request.node.prompt.tokens)
                branch_start = len(draft.tokens) - len(draft.log_probabilities)
                has_stop_sequence = ends_with_stop(self._decode, draft.tokens, response_start, self._sampling.stop)
                finished = token in self._end_tokens or has_stop_sequence
                draft.request.stopped = ends_with_stop(self._decode, draft.tokens, branch_start, draft.request.stop)
                if finished or draft.request.stopped or len(draft.tokens) == draft.longest:
                    drawn = np.array(draft.tokens[branch_start:])
                    draft.request.end = draft.request.node.followed_by(drawn, draft.log_probabilities, finished)

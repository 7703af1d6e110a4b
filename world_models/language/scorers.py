"""Scorers that read a response's text."""

from collections.abc import Sequence
from typing import Any

import torch

from lightsearch.errors import InputError
from lightsearch.games.reasoning.problem import as_problem
from lightsearch.games.reasoning.verifiers import Verdict, Verifier
from lightsearch.mcts import Point
from lightsearch.world_models.language.chat import Chat, split_prefill
from lightsearch.world_models.language.loading import context_of, load, load_network
from lightsearch.world_models.language.text import decode_response

_TOKENS_AT_ONCE = 8192


class Reference:
    """The verifier's reward for a finished response, and 0 for any other. The observations must be `Problem`s."""

    uses_reference = True

    def __init__(self, sampler: Any, verifier: Verifier) -> None:
        self._sampler = sampler
        self._verifier = verifier
        self.threshold = verifier.threshold

    def _grade_response(self, node: Point) -> Verdict:
        return self._verifier.judge(decode_response(self._sampler, node), node.prompt.observation)

    def score(self, nodes: Sequence[Point]) -> list[float]:
        return [self._grade_response(node).reward if node.finished else 0.0 for node in nodes]

    def is_excluded(self, node: Point) -> bool:
        """Return whether the reward of `node` is None, so that it is neither a success nor a failure."""
        return node.finished and self._grade_response(node).excluded


class RewardModel:
    """A transformers classifier's probability that a response, or its beginning, is good.

    A sequence classifier is read as a whole, and a token classifier at the last token. One label goes through a
    sigmoid; of two, the second means good. A text that is too long loses its beginning.
    """

    uses_reference, scores_steps = False, True

    def __init__(self, sampler: Any, model: Any, *, device: str = "auto", precision: str = "auto") -> None:
        config = load("AutoConfig", model)
        per_token = any(name.endswith("TokenClassification") for name in config.architectures or ())
        kind = f"AutoModelFor{'Token' if per_token else 'Sequence'}Classification"
        self._network, tokenizer = load_network(kind, model, device, precision), load("AutoTokenizer", model)
        if config.num_labels > 2:
            raise InputError(f"a reward model has one label or two, but {model} has {config.num_labels}")
        self._sampler = sampler
        self._chat = Chat(tokenizer)
        self._context = min(context_of(config) or 2**31, tokenizer.model_max_length)
        self._padding = config.get_text_config().pad_token_id

    def _encode(self, node: Point) -> list[int]:
        reply = {"role": "assistant", "content": decode_response(self._sampler, node)}
        messages, _ = split_prefill(as_problem(node.prompt.observation).messages)  # the reply starts with the prefill
        tokens = self._chat.encode([*messages, reply], for_reply=False)
        return tokens[:1] + tokens[1:][1 - self._context :]  # the first may be the one that is classified

    @torch.inference_mode()
    def _probabilities(self, texts: list[list[int]]) -> list[float]:
        device, longest = self._network.device, max(map(len, texts))
        ids = torch.tensor([text + [self._padding] * (longest - len(text)) for text in texts], device=device)
        lengths = torch.tensor(list(map(len, texts)), device=device)
        mask = torch.arange(longest, device=device) < lengths[:, None]
        logits = self._network(input_ids=ids, attention_mask=mask.long()).logits.cpu().double()
        if logits.ndim == 3:
            logits = logits[torch.arange(len(texts)), lengths.cpu() - 1]
        return (logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]).sigmoid().tolist()

    def score(self, nodes: Sequence[Point]) -> list[float]:
        texts = [self._encode(node) for node in nodes]
        count = 1 if self._padding is None else max(_TOKENS_AT_ONCE // max(map(len, texts), default=1), 1)
        return [each for first in range(0, len(texts), count) for each in self._probabilities(texts[first:][:count])]

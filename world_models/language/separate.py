"""Drawing from models that cannot share a cache, through transformers' own `generate`."""

from typing import Any

import torch
from torch import Tensor

from lightsearch.mcts import Prompt
from lightsearch.world_models.language.drawing import Draft, Drawer
from lightsearch.world_models.language.inference import agree, trial_tokens
from lightsearch.world_models.language.loading import context_of

_SORTED_AT_ONCE = 1024


class SeparateCaches:
    """Each branch computes its own prefix. Lengths are mixed in a batch only if padding changes nothing."""

    has_room = True

    def __init__(self, network: Any, batch: int, cache_bytes: int) -> None:
        from transformers import GenerationConfig

        network.generation_config = GenerationConfig()  # none of the model's own penalties and cut-offs
        config = network.config.get_text_config()
        self._network, self._batch = network, batch
        self.longest = cache_bytes // (2 * config.num_hidden_layers * config.hidden_size * network.dtype.itemsize)
        self.computed = 0
        self._drafts: list[Draft] = []
        ids = trial_tokens(network)
        self._mixes_lengths = agree(self._second_logits([ids[:2], ids]), self._second_logits([ids[:2]]), network.dtype)

    def _generate(self, prefixes: list[list[int]], count: int, **options: Any) -> Any:
        width, device = max(map(len, prefixes)), self._network.device
        ids = torch.tensor([prefix[:1] * (width - len(prefix)) + prefix for prefix in prefixes], device=device)
        mask = torch.tensor([[0] * (width - len(prefix)) + [1] * len(prefix) for prefix in prefixes], device=device)
        return self._network.generate(ids, attention_mask=mask, max_new_tokens=count, do_sample=False, **options)

    def _second_logits(self, prefixes: list[list[int]]) -> Tensor:
        return self._generate(prefixes, 2, output_logits=True, return_dict_in_generate=True).logits[1][0]

    @property
    def running(self) -> int:
        return len(self._drafts)

    def release(self, prompt: Prompt) -> None:
        """Nothing is kept between calls."""

    def cancel(self) -> None:
        self._drafts = []

    clear = cancel

    def admit(self, drafts: list[Draft]) -> int:
        self._drafts += (taken := drafts[: _SORTED_AT_ONCE - self.running])
        return len(taken)

    def advance(self, draw: Drawer) -> list[Draft]:
        """Draw the oldest branch to its end, with those that match it."""
        length = len(self._drafts[0].tokens)
        context = context_of(self._network.config) or self.longest
        drafts: list[Draft] = []
        width = count = 0
        for draft in self._drafts:
            wider, more = max(width, len(draft.tokens)), max(count, draft.longest - len(draft.tokens))
            fits = wider + more <= min(context, self.longest // (len(drafts) + 1)) and len(drafts) < self._batch
            if not drafts or (fits and (self._mixes_lengths or len(draft.tokens) == length)):
                drafts, width, count = [*drafts, draft], wider, more

        def force(_: Tensor, logits: Tensor) -> Tensor:
            live = [row for row, draft in enumerate(drafts) if not draft.done]
            draw([drafts[row] for row in live], logits[live])
            self.computed += len(drafts)
            chosen = torch.tensor([draft.tokens[-1:] for draft in drafts], device=logits.device)
            return torch.zeros_like(logits).scatter_(1, chosen, 1.0)

        def all_done(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            return torch.full((len(ids),), all(draft.done for draft in drafts), device=ids.device)

        self.computed += len(drafts) * (width - 1)
        self._generate(
            [draft.tokens for draft in drafts], count, logits_processor=[force], stopping_criteria=[all_done]
        )
        self._drafts = [draft for draft in self._drafts if not draft.done]
        return drafts

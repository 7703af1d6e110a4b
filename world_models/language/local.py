"""The local back end: any transformers causal model in this process."""

import itertools
from pathlib import Path
from typing import Any

import torch

from lightsearch.errors import InputError, LightsearchError, require_whole
from lightsearch.mcts import Prompt
from lightsearch.mcts.sequences.sampler import Request
from lightsearch.world_models.frozen import uses_bfloat16
from lightsearch.world_models.language.attention import Unshareable
from lightsearch.world_models.language.drawing import Draft, Drawer
from lightsearch.world_models.language.inference import Twin
from lightsearch.world_models.language.loading import context_of, load, load_network
from lightsearch.world_models.language.separate import SeparateCaches
from lightsearch.world_models.language.shared import SharedCache
from lightsearch.world_models.language.text import Sampling, TextSampler

_MEGABYTES_ON_A_CPU = 3072


class LocalSampler(TextSampler):
    """model: a name on the hub, a folder, or a loaded model, which then needs its `tokenizer`.

    device: where a named model goes; a loaded one stays where it is.
    precision: "auto" keeps a loaded model's, and gives a named one bfloat16 where the hardware computes in it.
    batch: the most branches in one forward call.
    cache_megabytes: for keys and values. Default: half of a CUDA device's free memory, and otherwise 3,072.
    sampling: the fields of `Sampling`.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        batch: int = 256,
        cache_megabytes: int | None = None,
        **sampling: Any,
    ) -> None:
        settings = Sampling(**sampling)
        require_whole("batch", batch, 1, 2**16)
        if cache_megabytes is not None:
            require_whole("cache_megabytes", cache_megabytes, 1)
        dtype = None
        if isinstance(model, str | Path):
            tokenizer = model if tokenizer is None else tokenizer
            model = load_network("AutoModelForCausalLM", model, device, precision)
        elif tokenizer is None:
            raise InputError("a loaded model needs its tokenizer: LocalSampler(model, tokenizer)")
        elif precision != "auto":
            dtype = torch.bfloat16 if uses_bfloat16(precision, model.device) else torch.float32
        tokenizer = load("AutoTokenizer", tokenizer) if isinstance(tokenizer, str | Path) else tokenizer
        ends = model.generation_config.eos_token_id
        self._end_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        super().__init__(tokenizer, context_of(model.config), settings, self._end_tokens)
        self.model, self._batch = model, batch
        cache_bytes = (cache_megabytes or _MEGABYTES_ON_A_CPU) * 2**20
        if cache_megabytes is None and model.device.type == "cuda":
            cache_bytes = torch.cuda.mem_get_info(model.device)[0] // 2
        self._waiting: list[Draft] = []
        self._ages: dict[Prompt, int] = {}
        self._clock = itertools.count()
        self._twin = Twin(model, dtype)
        self.dtype = self._twin.network.dtype
        self._engine: SharedCache | SeparateCaches
        try:
            self._engine = SharedCache(self._twin.network, batch, cache_bytes)
        except Unshareable:
            self._engine = SeparateCaches(self._twin.network, batch, cache_bytes)

    def refresh(self) -> None:
        """Take up the model's weights as they now are. A search does so itself after an optimiser's step."""
        self.require_idle()
        self._twin.refresh()
        self._engine.clear()

    def __str__(self) -> str:
        how = f"{self.model.device}, {str(self.dtype).removeprefix('torch.')}" + ", no shared cache" * (
            not self.shares_cache
        )
        how += ", with an adapter" * bool(getattr(self.model, "peft_config", None))
        return f"{self.model.name_or_path or type(self.model).__name__} ({how})"

    @property
    def shares_cache(self) -> bool:
        return isinstance(self._engine, SharedCache)

    @property
    def computed_tokens(self) -> int:
        """Those that have gone through the network, prompts included."""
        return self._engine.computed

    def start(self, observations: Any) -> Any:
        if self._twin.is_stale:
            self.refresh()
        return super().start(observations)

    def prompt(self, observation: Any) -> Prompt:
        prompt = super().prompt(observation)
        if (needed := len(prompt.tokens) + prompt.limit) > self._engine.longest:
            raise InputError(
                f"it may take {needed:,} tokens with its response, and the cache holds {self._engine.longest:,}: "
                "raise cache_megabytes or lower max_tokens"
            )
        return prompt

    @property
    def pending(self) -> int:
        return len(self._waiting) + self._engine.running

    @property
    def has_room(self) -> bool:
        return self.pending < self._batch and self._engine.has_room

    def submit(self, request: Request) -> None:
        self._ages.setdefault(request.node.prompt, next(self._clock))
        self._waiting.append(Draft(request))

    def collect(self) -> list[Request]:
        self._waiting.sort(key=lambda draft: self._ages[draft.request.node.prompt])  # old trees free memory soonest
        del self._waiting[: self._engine.admit(self._waiting)]
        draw = Drawer(self.sampling, self._end_tokens, self.decode)
        try:
            while not (done := self._engine.advance(draw)):
                pass
        except torch.OutOfMemoryError:
            raise LightsearchError("the device ran out of memory: lower cache_megabytes or batch") from None
        return [draft.request for draft in done]

    def cancel(self) -> None:
        self._waiting = []
        self._engine.cancel()

    def release(self, prompt: Prompt) -> None:
        self._ages.pop(prompt, None)
        self._engine.release(prompt)

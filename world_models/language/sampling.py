"""The settings of prompts and of token sampling, which mean the same on every back end."""

import datetime
from dataclasses import dataclass, field
from typing import Any

from lightsearch.errors import InputError, require_between, require_whole
from lightsearch.mcts.sequences.sampler import Stop, as_stop
from lightsearch.world_models.language.prompt_template import validate_prompt_template

MAX_TOKEN_COUNT = 2**20
MAX_STOP_COUNT = 64
DEFAULT_CHAT_TEMPLATE_DATE = "2026-01-01"  # a constant, so that a prompt is the same on every day


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a problem becomes a prompt, and how its response is sampled.

    max_tokens: per response.
    temperature, top_k, top_p, min_p: applied in this order. top_k=0 keeps all tokens.
    stop: sequences that finish a response.
    system: for prompts that bring no system message.
    prompt_template: replaces the last user message, with {question} for that message and {row.NAME} for a column.
    prefill: the beginning of every response, for prompts that do not end with an assistant message.
    raw_prompt: send the text without the chat template.
    chat_template_kwargs: variables of the chat template, such as enable_thinking.
    chat_template_date: the ISO date that a chat template gets as today's.
    """

    max_tokens: int = 512
    temperature: float = 0.7
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    stop: Stop = ()
    system: str | None = None
    prompt_template: str | None = None
    prefill: str | None = None
    raw_prompt: bool = False
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    chat_template_date: str = DEFAULT_CHAT_TEMPLATE_DATE

    def __post_init__(self) -> None:
        require_whole("max_tokens", self.max_tokens, 1, MAX_TOKEN_COUNT)
        require_between("temperature", self.temperature, 0, 100)
        require_between("top_p", self.top_p, 1e-6, 1)
        require_whole("top_k", self.top_k, 0)
        require_between("min_p", self.min_p, 0, 1)
        object.__setattr__(self, "stop", as_stop(self.stop or ()))
        if len(self.stop) > MAX_STOP_COUNT:
            raise InputError(f"stop has {len(self.stop):,} sequences; the limit is {MAX_STOP_COUNT}")
        for sequence in self.stop:
            _require_text("stop", sequence)
        for name in ("system", "prompt_template", "prefill"):
            _require_text(name, getattr(self, name))
        if self.prompt_template is not None:
            validate_prompt_template(self.prompt_template)
        if not isinstance(self.raw_prompt, bool):
            raise InputError(f"raw_prompt must be true or false, not {self.raw_prompt!r}")
        if not isinstance(self.chat_template_kwargs, dict):
            raise InputError(f"chat_template_kwargs must be a dictionary, not {self.chat_template_kwargs!r}")
        self.get_date()

    def get_date(self) -> datetime.date:
        try:
            return datetime.date.fromisoformat(str(self.chat_template_date))
        except ValueError:
            raise InputError(f"chat_template_date must be YYYY-MM-DD, not {self.chat_template_date!r}") from None


def _require_text(name: str, value: Any) -> None:
    if not isinstance(value, str | None):
        raise InputError(f"{name} must be text, not {value!r}")
    try:
        (value or "").encode()
    except UnicodeEncodeError:
        raise InputError(f"{name} is not valid Unicode") from None

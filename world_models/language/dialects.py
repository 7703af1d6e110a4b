"""Where vLLM, SGLang and llama.cpp differ: their model cards, and the request fields that fix one distribution."""

from typing import Any

from lightsearch.errors import InputError
from lightsearch.world_models.language.sampling import Sampling

VLLM = "vllm"  # the values of a model card's `owned_by`
SGLANG = "sglang"
LLAMA_CPP = "llamacpp"

MAX_SERVER_STOP_COUNT = 4  # vLLM's limit; the client applies the other stop sequences
MAX_VLLM_TEMPERATURE = 2

_LLAMA_CPP_FIELDS = {
    "samplers": ["temperature", "top_k", "top_p", "min_p"],  # by default, temperature comes last
    "mirostat": 0,  # any other value replaces the samplers
    "dynatemp_range": 0.0,
    "min_keep": 0,
    "repeat_penalty": 1.0,
}
_OTHER_SERVER_FIELDS = {"repetition_penalty": 1.0, "skip_special_tokens": False}  # a stop sequence may be such a token


def get_context_length(cards: dict[str, dict[str, Any]], name: str) -> int | None:
    """Return the context length in the model card of `name`. An adapter has that of its `parent`."""
    for _ in cards:
        card = cards.get(name, {})
        if length := card.get("max_model_len") or (card.get("meta") or {}).get("n_ctx"):
            return length
        name = card.get("parent", "")
    return None


def require_same_distribution(server_type: str | None, sampling: Sampling) -> None:
    """Refuse the combinations of filters that this server applies in another order, which no request can change."""
    if sampling.top_p == 1 or not sampling.temperature:
        return
    if server_type == VLLM and sampling.min_p:
        raise InputError(
            f"vLLM applies min_p={sampling.min_p} before top_p={sampling.top_p}, so it would sample from another "
            "distribution than the other back ends: set min_p=0 or top_p=1"
        )
    if server_type == SGLANG and sampling.top_k:
        raise InputError(
            f"SGLang applies top_p={sampling.top_p} before top_k={sampling.top_k}, so it would sample from another "
            "distribution than the other back ends: set top_k=0 or top_p=1"
        )


def build_sampling_fields(server_type: str | None, sampling: Sampling) -> dict[str, Any]:
    """Return every sampling field of a request, since each server has defaults of its own."""
    return {
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k or -1,
        "min_p": sampling.min_p,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        **(_LLAMA_CPP_FIELDS if server_type == LLAMA_CPP else _OTHER_SERVER_FIELDS),
    }

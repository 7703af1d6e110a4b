"""Refuse a language model that cannot fit in the host's memory, before its weights are downloaded or loaded."""

from typing import Any

import torch

from lightsearch.devices.placement import find_device
from lightsearch.extras import import_optional
from lightsearch.runs.memory import require_memory
from lightsearch.world_models.language.loading import load

_INFERENCE_BYTES_PER_PARAMETER = 2  # bfloat16
_TRAINING_BYTES_PER_PARAMETER = 16  # the weight, its gradient and AdamW's two moments, in float32


def _count_parameters(name: Any) -> int:
    """Return 0 for a model that its configuration alone does not describe, such as an adapter."""
    transformers = import_optional("transformers", "llm", "a language model")
    try:
        model_config = load("AutoConfig", name)
        with torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(model_config, trust_remote_code=False).num_parameters()
    except Exception:  # loading the weights reports any real fault
        return 0


def require_model_fits(name: Any, device: str, trains_all_weights: bool = False) -> None:
    if find_device(device).type != "cpu":  # a GPU refuses an allocation by itself
        return
    parameter_count = _count_parameters(name)
    subject = f"model={name}, with {parameter_count:,} parameters,"
    require_memory(_INFERENCE_BYTES_PER_PARAMETER * parameter_count, subject, "choose a smaller model")
    if trains_all_weights:
        advice = "set learner.lora_rank, or choose a smaller model"
        require_memory(_TRAINING_BYTES_PER_PARAMETER * parameter_count, f"training {subject}", advice)

"""The model that learns: loading it, LoRA, and its frozen start."""

import copy
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from lightsearch.config.parts import seeded
from lightsearch.devices.placement import find_device
from lightsearch.errors import InputError
from lightsearch.extras import import_optional
from lightsearch.reasoning.parts import SAMPLING, pick
from lightsearch.tuning.config import TuningConfig
from lightsearch.world_models import LocalSampler
from lightsearch.world_models.frozen import uses_bfloat16
from lightsearch.world_models.language.loading import load, load_network
from lightsearch.world_models.language.packed_model import PackedModel
from lightsearch.world_models.language.packing import Pack


def load_start(config: TuningConfig, name: Any) -> tuple[Any, Any]:
    """The model and its tokenizer. Weights that will learn are float32: bfloat16 would round small updates away."""
    precision = config.precision if config.learner.lora_rank else "float32"
    return load_network("AutoModelForCausalLM", name, config.device, precision), load("AutoTokenizer", name)


class Trainee:
    """model: what is saved, with its adapters if it has any. packed: the same, for gradients."""

    def __init__(self, config: TuningConfig, network: Any) -> None:
        settings, device = config.learner, find_device(config.device)
        if getattr(network, "peft_config", None):
            raise InputError("model is an adapter: resume its run, or merge it into its base model first")
        self.model = network = network.to(device).eval()  # so, without dropout
        self._config, self.bfloat16 = config, uses_bfloat16(config.precision, device)

        def packed(network: Any) -> PackedModel:
            return PackedModel(network, config.temperature, self.bfloat16, settings.pack_tokens)

        self.reference: Callable[[Pack], Tensor] | None = None
        if settings.lora_rank:
            peft = import_optional("peft", "llm", "LoRA")
            lora = {"r": settings.lora_rank, "lora_alpha": settings.lora_alpha, "target_modules": "all-linear"}
            with seeded(config.seed):
                self.model = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM", **lora)).eval()
            self.reference = self._without_adapters
        elif config.loss.kl:
            self.reference = packed(copy.deepcopy(network).requires_grad_(False)).log_probabilities
        self.packed = packed(network)
        if settings.checkpointing:
            _checkpoint_layers(network)

    def sampler(self, tokenizer: Any) -> LocalSampler:
        options = pick(self._config, "batch", *SAMPLING)
        options["precision"] = "bfloat16" if self.bfloat16 else "float32"
        options["cache_megabytes"] = self._config.cache_megabytes or self._spare_megabytes()
        return LocalSampler(self.model, tokenizer, **options)

    def _spare_megabytes(self) -> int | None:
        """On CUDA, a third of what the gradients, the optimiser and the sampler's weights will leave."""
        if self.model.device.type != "cuda":
            return None
        to_come = sum(14 * weight.numel() for weight in self.model.parameters() if weight.requires_grad)
        return max((torch.cuda.mem_get_info(self.model.device)[0] - to_come) // (3 * 2**20), 256)

    def _without_adapters(self, pack: Pack) -> Tensor:
        with self.model.disable_adapter():
            return self.packed.log_probabilities(pack)


def _checkpoint_layers(network: Any) -> None:
    """transformers' own switch works only in training mode, which would bring dropout with it."""
    from transformers.modeling_layers import GradientCheckpointingLayer

    if not (layers := [layer for layer in network.modules() if isinstance(layer, GradientCheckpointingLayer)]):
        raise InputError(f"{type(network).__name__} has no gradient checkpointing: set learner.checkpointing=false")
    for layer in layers:
        layer.forward = MethodType(_recomputed, layer)  # bound, so that a copy of the model runs its own layer


def _recomputed(layer: Any, *arguments: Any, **options: Any) -> Any:
    forward = partial(type(layer).forward, layer, **options)
    return checkpoint(forward, *arguments, use_reentrant=False) if torch.is_grad_enabled() else forward(*arguments)

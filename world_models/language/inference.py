"""A twin of a model for drawing tokens, which leaves the original as it is."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

_MOST_BYTES_TO_PACK = 4 * 2**30  # packing doubles the weights' memory
_TYPICAL_ROWS = 64

_optimiser_steps = [0]


def _count_step(*_: Any) -> None:
    _optimiser_steps[0] += 1


register_optimizer_step_post_hook(_count_step)  # a fused step leaves the weights' own version counters as they were


class _PackedProduct:
    """A linear layer with its weights laid out for oneDNN once, where torch would do so in every call."""

    def __init__(self, layer: nn.Linear) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS)
        self._bias = layer.bias

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, "none", [], "")


def _can_pack(network: Any) -> bool:
    if network.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    fits = sum(parameter.nbytes for parameter in network.parameters()) <= _MOST_BYTES_TO_PACK
    in_bfloat16 = network.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return fits and (in_bfloat16 or network.dtype == torch.float32)


def trial_tokens(network: Any) -> list[int]:
    """Eight ordinary token ids. Special ones, at the vocabulary's ends, magnify rounding errors."""
    middle = network.config.get_text_config().vocab_size // 8
    return list(range(middle, middle + 8))


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Whether two sets of logits differ by no more than rounding in `dtype` explains."""
    tolerance = 1e-4 if dtype in (torch.float32, torch.float64) else 0.1
    return bool((found.float() - expected.float()).std() <= tolerance * expected.float().std())


class Twin:
    """`network` has new modules and settings around a model's weights, or around copies of them in `dtype`."""

    def __init__(self, model: Any, dtype: torch.dtype | None) -> None:
        self._pairs = [
            (weight, nn.Parameter(weight.detach().to(dtype if weight.is_floating_point() else None), False))
            for weight in model.parameters()
        ]
        twin = copy.deepcopy(model, {id(weight): own for weight, own in self._pairs}).eval()
        self.network = twin.get_base_model() if hasattr(twin, "get_base_model") else twin  # inside a peft wrapper
        self._pack()

    def _version(self) -> int:
        return _optimiser_steps[0] + sum(0 if weight.is_inference() else weight._version for weight, _ in self._pairs)

    def _pack(self) -> None:
        self._seen_version = self._version()
        for layer in self.network.modules() if _can_pack(self.network) else []:
            if type(layer) is nn.Linear and layer.weight.dtype == self.network.dtype:
                layer.forward = _PackedProduct(layer)  # type: ignore[method-assign, assignment]

    @property
    def is_stale(self) -> bool:
        return self._version() != self._seen_version

    def refresh(self) -> None:
        for weight, own in self._pairs:
            own.data = weight.detach().to(own.dtype)
        self._pack()

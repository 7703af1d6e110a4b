"""Each layer's attention window, as the model's own masks define it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lightsearch.world_models.language.attention import Unshareable, on_trial, use_attention_implementation
from lightsearch.world_models.language.inference import trial_tokens

_IMPLEMENTATION = "lightsearch_window_probe"
_PROBED_POSITIONS = (2**20, 2**20 + 1)  # two, since a chunked mask looks like a window from any single one


def _measure_mask(mask_function: Callable[..., Tensor], **_: Any) -> Tensor:
    """Stand in for a mask: return [1, 1, 1, 1] with the window of `mask_function`, or 0 if it has none."""
    windows = set()
    for position in _PROBED_POSITIONS:
        zero = torch.tensor(0)
        is_visible = mask_function(zero, zero, torch.tensor(position), torch.arange(position + 1))
        window = int(is_visible.sum())
        if not is_visible[-window:].all():
            raise Unshareable
        windows.add(0 if is_visible.all() else window)
    if len(windows) > 1:
        raise Unshareable
    return torch.full((1, 1, 1, 1), windows.pop())


def _record_window(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **options: Any
) -> tuple[Tensor, None]:
    """Stand in for attention: write the layer's window to the keyword `windows`, and return zeros [1, R, Q, V]."""
    if attention_mask is not None:
        options["windows"][module.layer_idx] = int(attention_mask) or None
    return query.new_zeros(1, query.shape[2], query.shape[1], value.shape[3]), None


def find_windows(network: Any) -> list[int | None]:
    """Return each layer's window, or None where it sees its whole path. Raise `Unshareable` for any other layer.

    The configuration alone does not tell: some models declare a `sliding_window` that their masks ignore.
    """
    from transformers import AttentionInterface, AttentionMaskInterface

    config = network.config.get_text_config()
    window = getattr(config, "sliding_window", None)
    default_type = "sliding_attention" if window else "full_attention"
    layer_types = getattr(config, "layer_types", None) or [default_type] * config.num_hidden_layers
    has_other_layers = bool(set(layer_types) - {"full_attention", "sliding_attention"})
    if has_other_layers or getattr(config, "attention_chunk_size", None) or not network._supports_attention_backend:
        raise Unshareable
    windows = [window if layer_type == "sliding_attention" else None for layer_type in layer_types]

    AttentionInterface.register(_IMPLEMENTATION, _record_window)
    AttentionMaskInterface.register(_IMPLEMENTATION, _measure_mask)
    tokens = torch.tensor([trial_tokens(network)], device=network.device)
    with on_trial(), torch.no_grad(), use_attention_implementation(network, _IMPLEMENTATION):
        network(tokens, use_cache=False, windows=windows)
    return windows

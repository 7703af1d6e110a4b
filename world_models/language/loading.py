"""Models and tokenizers from a folder or the Hugging Face hub."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from lightsearch.devices.placement import find_device
from lightsearch.errors import InputError
from lightsearch.extras import import_optional
from lightsearch.world_models.frozen import uses_bfloat16

TRAINED = "model"  # inside a training run's folder


@contextmanager
def without_bars() -> Iterator[None]:
    from transformers.utils import logging

    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar() if shown else None
    try:
        yield
    finally:
        logging.enable_progress_bar() if shown else None


def load(kind: str, name: Any, **options: Any) -> Any:
    """`transformers.KIND.from_pretrained`, which never runs code that comes with a model."""
    transformers = import_optional("transformers", "llm", "a language model")
    folder = Path(name).expanduser()
    if not folder.is_dir() and (folder.exists() or folder.is_absolute() or str(name).startswith((".", "~"))):
        raise InputError(f"there is no folder {name}: a model is a transformers folder, or a name on the hub")
    folder = folder / TRAINED if (folder / TRAINED).is_dir() and not (folder / "config.json").exists() else folder
    if (adapter := folder / "adapter_config.json").is_file() and kind != "AutoTokenizer":
        base = Path(json.loads(adapter.read_bytes()).get("base_model_name_or_path") or "")
        if base.is_absolute() and not base.is_dir():
            raise InputError(
                f"{name} adapts {base}, which is gone: `lightsearch resume DIR model=NEW_PLACE` mends a run"
            )
    try:
        source = str(folder if folder.is_dir() else name)
        with nullcontext() if sys.stderr.isatty() else without_bars():
            return getattr(transformers, kind).from_pretrained(source, trust_remote_code=False, **options)
    except MemoryError:
        raise
    except Exception as error:  # the hub, safetensors and tokenizers each have their own
        raise InputError(f"cannot load {name}: {' '.join(str(error).split())[:400]}") from None


def load_network(kind: str, name: Any, device: str, precision: str) -> Any:
    """A model in evaluation mode, whose weights all come from its files."""
    place = find_device(device)
    dtype = torch.bfloat16 if uses_bfloat16(precision, place) else torch.float32
    network, report = load(kind, name, dtype=dtype, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} is no {type(network).__name__}: it has no weights for {', '.join(missing[:3])}")
    return network.to(place).eval()


def context_of(config: Any) -> int | None:
    """The most tokens in one sequence, if the model has a limit."""
    config = config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # past this, it turns every position in the batch differently
        return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    return getattr(config, "max_position_embeddings", None)

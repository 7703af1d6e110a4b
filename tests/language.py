"""Small stand-ins for language models: a scripted sampler, and random transformers over bytes."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from lightsearch.errors import InputError
from lightsearch.mcts import Extension, Point, Prompt
from lightsearch.tuning import tiny

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END, BREAK = 0, 1


class Dice:
    """Draws tokens 0 (the end), 1 (a step's end), 2 and 3 with fixed chances, and notes every call."""

    def __init__(self, limit=40, chances=(0.06, 0.2, 0.54, 0.2)):
        self.limit, self.chances, self.calls, self.drawn = limit, np.array(chances), [], 0

    def start(self, observations):
        return [Point.root(Prompt(observation, self.limit)) for observation in observations]

    def decode(self, tokens):
        return "".join(["", "\n\n", "a", "b"][token] for token in tokens)

    def extend(self, nodes, max_tokens, stop, seeds):
        self.calls.append(list(nodes))
        ends = []
        for node, most, seed in zip(nodes, max_tokens, seeds, strict=True):
            tokens = np.random.default_rng(seed).choice(4, most, p=self.chances)
            last = np.flatnonzero((tokens == END) | (tokens == BREAK) & bool(stop))
            tokens = tokens[: last[0] + 1] if len(last) else tokens
            self.drawn += len(tokens)
            ends.append(node.followed_by(tokens, np.log(self.chances[tokens]), tokens[-1] == END))
        return Extension.of(ends)


class ShareOfThrees:
    """A scorer that wants token 3, which the dice draw seldom."""

    uses_reference, scores_steps = False, True

    def score(self, nodes):
        return [(node.tokens == 3).sum() / (node.depth + 3) for node in nodes]


def byte_tokenizer(chat=True):
    tokenizer = tiny.byte_tokenizer()
    template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<end>{% endfor %}"
    tokenizer.chat_template = template + "{% if add_generation_prompt %}a:{% endif %}" if chat else None
    return tokenizer


def build_reasoning_tokenizer(template_name=None):
    """Return a byte tokenizer whose tags are special tokens, with a published chat template from TRL's collection."""
    tokenizer = byte_tokenizer()
    tags = ["<think>", "</think>", "<answer>", "</answer>", "<end_of_turn>"]
    tokenizer.add_special_tokens({"bos_token": "<bos>", "pad_token": "<pad>", "additional_special_tokens": tags})
    if template_name:
        if not (trl := importlib.util.find_spec("trl")):
            pytest.skip("trl is not installed")
        path = Path(trl.origin).with_name("chat_templates") / f"{template_name}.jinja"
        tokenizer.chat_template = path.read_text(encoding="utf-8")
    return tokenizer


_SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": _SIZES,
    "qwen2": _SIZES,
    "qwen3": _SIZES | {"head_dim": 24},
    "gpt2": {"n_embd": 32, "n_head": 4, "n_positions": 512},
    "mistral": _SIZES | {"sliding_window": 5},
    "gemma3_text": _SIZES
    | {"head_dim": 8, "sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
    "gemma2": _SIZES | {"head_dim": 8, "sliding_window": 5, "attn_logit_softcapping": 2.0},
    "opt": {"hidden_size": 32, "word_embed_proj_dim": 32, "ffn_dim": 48, "num_attention_heads": 4},
    "bloom": {"hidden_size": 32, "n_head": 4},
    "mamba": {"hidden_size": 32, "state_size": 4},
    "lfm2": _SIZES | {"layer_types": ["conv", "full_attention"]},
}


def tiny_model(kind="llama", head="AutoModelForCausalLM", **settings):
    tokens = {"vocab_size": 257, "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": None}
    settings = ARCHITECTURES[kind] | tokens | {"num_hidden_layers": 2, "initializer_range": 0.2} | settings
    config = transformers.AutoConfig.for_model(kind, **settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return getattr(transformers, head).from_config(config, attn_implementation="eager").eval()


def digits_model(learns=False):
    """Answers with a digit or two, whatever it is asked. If it `learns`, its layers have a say in that."""
    model, tokenizer = tiny_model("llama", initializer_range=0.1 if learns else 0.2), byte_tokenizer()
    with torch.no_grad():
        model.model.embed_tokens.weight[:, 0] = 6 if learns else 1000
        model.lm_head.weight[:, 0] = -3
        model.lm_head.weight[tokenizer.encode("123"), 0] = 0
        model.lm_head.weight[0, 0] = 0.2
    return model, tokenizer


def save(folder, model, tokenizer=None):
    model.save_pretrained(folder)
    (tokenizer or byte_tokenizer()).save_pretrained(folder)
    return folder


def separate_log_probabilities(model, point):
    """Of a response's tokens, from one plain pass over its whole path."""
    ids = torch.tensor([*point.prompt.tokens, *point.tokens])
    with torch.no_grad():
        table = model(ids[None]).logits[0, :-1].float().log_softmax(1)
    return table.gather(1, ids[1:, None])[-point.depth :, 0].numpy()


def require_smol():
    from lightsearch.world_models.language.loading import load

    try:
        load("AutoTokenizer", SMOL)
    except InputError:
        pytest.skip(f"{SMOL} cannot be downloaded here")

"""A small transformer over bytes, taught a task's worked solutions until it is right about a quarter of the time."""

from typing import Any

import numpy as np
import torch

from lightsearch.config.parts import seeded
from lightsearch.errors import InputError
from lightsearch.extras import import_optional
from lightsearch.games import ReasoningTask
from lightsearch.reasoning.config import SAMPLING
from lightsearch.reasoning.parts import pick
from lightsearch.tuning.collection import Collector
from lightsearch.tuning.config import Loss, TuningConfig, TuningLearner
from lightsearch.tuning.held_out import measure
from lightsearch.tuning.learner import PolicyLearner
from lightsearch.world_models import LocalSampler
from lightsearch.world_models.language.packed_model import PackedModel

_SIZES = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 3, "num_attention_heads": 4}
_ENOUGH, _TOO_MUCH = 0.25, 0.34
_BATCH, _MOST_UPDATES, _CHECKED_PROBLEMS = 32, 3000, 256
_LEARNING_RATE = 3e-3


def byte_tokenizer() -> Any:
    """Token 0 ends a message, and the others are the 256 bytes."""
    transformers = import_optional("transformers", "llm", "a language model")
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    tokens = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    inner = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, []))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    template = "{% for message in messages %}{{ message.content }}<end>{% endfor %}"
    ends = {"eos_token": tokens[0], "pad_token": tokens[0]}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, chat_template=template, **ends)


def warm_start(config: TuningConfig, task: ReasoningTask) -> tuple[Any, Any]:
    """The model and its tokenizer. Only training problems decide when to stop."""
    tokenizer, rng = byte_tokenizer(), np.random.default_rng([config.seed, 2])
    from transformers import LlamaConfig, LlamaForCausalLM

    with seeded(config.seed):
        network = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), bos_token_id=None, eos_token_id=0, **_SIZES))
    sampler = LocalSampler(network.eval(), tokenizer, **pick(config, *SAMPLING))
    settings = TuningLearner(learning_rate=_LEARNING_RATE, warm_up_updates=20)
    learner = PolicyLearner(PackedModel(network, 1.0, False, 2**14), settings, Loss())
    collector, next_check = Collector(sampler, task.verifier), 0
    earlier = [weight.detach().clone() for weight in network.parameters()]

    def accuracy() -> float:
        sampler.refresh()
        return measure(collector, task.problems[:_CHECKED_PROBLEMS], config.held_out.temperature, 0)["accuracy"]

    while learner.updates < _MOST_UPDATES:
        batch = {}
        for root in sampler.start([task.problems[row] for row in rng.integers(len(task.problems), size=_BATCH)]):
            tokens = [*tokenizer.encode(root.prompt.observation.reference or "", split_special_tokens=True), 0]
            batch[root.followed_by(tokens, np.zeros(len(tokens)), True)] = np.ones(len(tokens))
        learner.learn([batch])  # with every advantage at 1, the policy gradient is that of the likelihood
        if learner.updates < next_check:
            continue
        for _ in range(3):  # the skill can come all at once: go back part of the way to the last check
            if (solved := accuracy()) <= _TOO_MUCH:
                break
            with torch.no_grad():
                for weight, before in zip(network.parameters(), earlier, strict=True):
                    weight.lerp_(before, 0.4)
        if solved >= _ENOUGH:
            return network, tokenizer
        earlier = [weight.detach().clone() for weight in network.parameters()]
        next_check = learner.updates + max(round(100 * (_ENOUGH - solved)), 3)  # more often as it comes close
    raise InputError(f"model=tiny did not learn {config.task}: it needs short worked solutions, as in task=sums")

"""Prompt settings and decoding, which the local and the server back end share."""

import datetime

import numpy as np
import pytest
from language import build_reasoning_tokenizer, byte_tokenizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import GenerationConfig, PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from lightsearch.errors import InputError
from lightsearch.games import Problem, verify_math
from lightsearch.world_models.language.loading import load
from lightsearch.world_models.language.text import Sampling, TextSampler, decode


def build_sampler(tokenizer=None, **settings):
    return TextSampler(tokenizer or build_reasoning_tokenizer(), None, Sampling(**settings))


def get_prompt_text(observation, tokenizer=None, **settings):
    sampler = build_sampler(tokenizer, **settings)
    return sampler.tokenizer.decode(sampler.prompt(observation).tokens)


def get_graded_text(sampler, response):
    tokens = sampler.tokenizer.encode(response, add_special_tokens=False)
    return sampler.decode_response(sampler.start(["Q"])[0].followed_by(tokens, np.zeros(len(tokens)), True))


def build_sentencepiece_tokenizer():
    """Return a tokenizer that adds <s>, and that removes the space at the start of a decoded text."""
    vocabulary = {token: index for index, token in enumerate(["<s>", "</s>", "?", "▁a", "▁Q", "▁is", "▁5"])}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"raw_prompt": True}, "Q"),
        ({"raw_prompt": True, "system": "S", "prefill": " A:"}, "S\n\nQ A:"),
        ({"prefill": "So"}, "u:Q<end>a:So"),
        ({"prompt_template": r"{question} \boxed{} \boxed{answer} {x}"}, r"u:Q \boxed{} \boxed{answer} {x}<end>a:"),
        ({"prompt_template": r"{question} \boxed{{}} {{answer}}"}, r"u:Q \boxed{} {answer}<end>a:"),
        ({"prompt_template": r"\frac{1}{2^{n}} {row.Body}: {question}"}, r"u:\frac{1}{2^{n}} {question}: Q<end>a:"),
    ],
)
def test_prompt_follows_settings(settings, expected):
    problem = Problem("Q", "7", {"body": "{question}", "answer": 7})
    assert get_prompt_text(problem, **settings) == expected


def test_prompt_template_replaces_only_the_last_user_message_and_row_prefill_wins():
    messages = [{"role": role, "content": str(index)} for index, role in enumerate(["user", "assistant"] * 2)]
    actual = get_prompt_text(messages, prompt_template="<{question}>", prefill="unused")
    assert actual == "u:0<end>a:1<end>u:<2><end>a:3"


def test_prompt_template_ends_the_prompt_of_a_model_without_chat_template():
    assert get_prompt_text("Q", byte_tokenizer(chat=False), prompt_template="{question}\nA:") == "Q\nA:"


@pytest.mark.parametrize("raw_prompt", [False, True])
def test_special_tokens_are_parsed_in_template_and_prefill_but_not_in_row_text(raw_prompt):
    sampler = build_sampler(raw_prompt=raw_prompt, prompt_template="{question}{row.note}<answer>")
    messages = [{"role": "user", "content": "<answer><end>"}, {"role": "assistant", "content": "<think><end>"}]
    tokens = sampler.prompt(Problem(messages, row={"note": "<answer>"})).tokens.tolist()
    token_ids = sampler.tokenizer.convert_tokens_to_ids(["<answer>", "<think>", "<end>"])
    assert list(map(tokens.count, token_ids)) == [1, 1, 0 if raw_prompt else 1]


@pytest.mark.parametrize("template", ["{question}", "<s>{question}", "{question}</s>"])
def test_raw_prompt_has_one_bos_token(template):
    sampler = build_sampler(build_sentencepiece_tokenizer(), raw_prompt=True, prompt_template=template)
    tokens = sampler.prompt("Q").tokens.tolist()
    assert tokens[0] == 0 and tokens.count(0) == 1


@pytest.mark.parametrize(
    ("prefill", "expected"), [("<think>", "<think>\n"), ("<think>\n\n</think>",) * 2, ("So", "<think>\nSo")]
)
def test_prefill_does_not_repeat_the_tag_that_the_chat_template_opens(prefill, expected):
    text = get_prompt_text("Q", build_reasoning_tokenizer("deepseek_r1_distill"), prefill=prefill)
    assert text.endswith(expected) and text.count("<think>") == 1


def test_chat_template_kwargs_reach_the_template():
    tokenizer = build_reasoning_tokenizer("qwen3")
    assert "</think>" not in get_prompt_text("Q", tokenizer)
    assert get_prompt_text("Q", tokenizer, chat_template_kwargs={"enable_thinking": False}).endswith("</think>\n\n")


def test_prompt_does_not_depend_on_the_clock(monkeypatch):
    class NextCentury(datetime.datetime):
        @classmethod
        def now(cls):
            return cls(2101, 2, 3)

    tokenizer = build_reasoning_tokenizer("llama3_2")
    monkeypatch.setattr(chat_template_utils, "datetime", NextCentury)
    assert "2101" in tokenizer.apply_chat_template([{"role": "user", "content": "Q"}], tokenize=False)
    assert "01 Jan 2026" in get_prompt_text("Q", tokenizer)
    assert "04 Mar 2030" in get_prompt_text("Q", tokenizer, chat_template_date="2030-03-04")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt_template": "{problem}"}, "must contain {question}"),
        ({"prompt_template": "{question} <answer>{answer}</answer>"}, "ambiguous"),
        ({"prompt_template": "{row.context} {question}"}, "column 'context'"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "no variable 'enable_thinking'"),
        ({"chat_template_kwargs": {"add_generation_prompt": False}}, "cannot be set"),
        ({"chat_template_kwargs": {"role": 1}, "raw_prompt": True}, "raw_prompt"),
        ({"chat_template_date": "today"}, "YYYY-MM-DD"),
        ({"min_p": 1.5}, "min_p"),
        ({"stop": [""]}, "stop"),
        ({"stop": ["a"] * 65}, "limit is 64"),
        ({"prefill": "\ud800"}, "Unicode"),
    ],
)
def test_invalid_prompt_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        get_prompt_text(Problem("Q", "7", {"answer": 7}), **settings)


def test_decode_keeps_tags_and_omits_end_and_padding_tokens():
    tokenizer = build_reasoning_tokenizer()
    text = decode(tokenizer, tokenizer.encode("3</think><answer>5</answer><end><pad>"))
    assert text == "3</think><answer>5</answer>"
    assert verify_math(text, "5") and not verify_math(text, "35")


def test_decode_omits_end_tokens_other_than_the_tokenizers(tmp_path):
    tokenizer = build_reasoning_tokenizer()
    tokens = tokenizer.encode("5<end_of_turn>")
    assert TextSampler(tokenizer, None, Sampling(), tokens[-1:]).decode(tokens) == "5"
    assert decode(build_reasoning_tokenizer("gemma3"), tokens) == "5"
    assert get_graded_text(build_sampler(tokenizer), "5<end_of_turn>") == "5"
    tokenizer.save_pretrained(tmp_path)
    GenerationConfig(eos_token_id=[0, tokens[-1]]).save_pretrained(tmp_path)
    assert decode(load("AutoTokenizer", tmp_path), tokens) == "5"


@pytest.mark.parametrize(
    ("settings", "response", "expected"),
    [
        ({"prefill": "\\boxed{"}, "5}<end>", "\\boxed{5}"),
        ({"stop": ["Q:", "\nQ"]}, "It is 5.\nQ:", "It is 5."),
        ({"stop": "</answer>"}, "<answer>5</answer>", "<answer>5</answer>"),
        ({"stop": "\n", "prefill": "A:\n"}, "5\n", "A:\n5"),
    ],
)
def test_graded_text_runs_from_the_prefill_to_the_stop_sequence(settings, response, expected):
    assert get_graded_text(build_sampler(**settings), response) == expected


def test_graded_text_keeps_the_space_after_a_prefill():
    assert get_graded_text(build_sampler(build_sentencepiece_tokenizer(), prefill="Q is"), "5") == "Q is 5"

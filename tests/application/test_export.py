"""What TRL trains on, after `export`, is what the model read and wrote."""

import re
from pathlib import Path

import pytest
from language import build_reasoning_tokenizer, save, tiny_model
from servers import serve
from shared_data import ROOT

import lightsearch

REASONING = "3 + 2</think>\n\n\\boxed{5}"


def export_response(tokenizer, response, format="sft", **settings):
    """Run `reason` on a mock server that always gives `response`. Return the record and the exported rows."""
    datasets = pytest.importorskip("datasets")
    model = save(Path("model").absolute(), tiny_model(vocab_size=len(tokenizer)), tokenizer)
    with serve(script=response, max_prompt_tokens=9999) as server:
        server.tokenizer = tokenizer
        server.cards[0]["max_model_len"] = 9999
        run = lightsearch.reason(
            model=model,
            server=server.url,
            prompt="Q",
            answer=5,
            search="chains",
            max_tokens=2000,
            quiet=True,
            **{"search.chains": 1},
            **settings,
        )
    return next(run.records("chains")), datasets.Dataset.from_json(lightsearch.export(run, format)["out"])


@pytest.mark.parametrize(
    ("template_name", "response", "settings", "is_conversational"),
    [
        ("deepseek_r1_distill", REASONING, {}, False),
        ("deepseek_r1_distill_v2", "<think>" + REASONING, {}, False),
        ("qwen3", "\\boxed{5}", {}, False),
        ("qwen3", "\\boxed{5}", {"chat_template_kwargs": {"enable_thinking": False}}, True),
        ("qwen2_5", REASONING, {"prompt_template": "Solve {question}"}, True),
        ("qwen2_5", REASONING, {"prompt_template": "Solve {row.question}"}, False),
        ("qwen2_5", "5}", {"prefill": "\\boxed{"}, False),
        ("llama3_2", REASONING, {}, False),
        (None, REASONING, {}, False),
    ],
)
def test_sft_trainer_gets_the_prompt_and_the_response(template_name, response, settings, is_conversational):
    trl = pytest.importorskip("trl")
    tokenizer = build_reasoning_tokenizer(template_name)
    if template_name is None:
        tokenizer.chat_template = None
    record, rows = export_response(tokenizer, response, **settings)
    assert isinstance(rows[0]["prompt"], list) == is_conversational

    trainer = trl.SFTTrainer("model", args=trl.SFTConfig("trl", use_cpu=True, bf16=False), train_dataset=rows)
    example = trainer.train_dataset[0]
    response_tokens = record["branches"][0]["tokens"][:-1]
    expected_labels = [-100] * len(record["prompt_tokens"]) + response_tokens
    assert example["input_ids"][: len(expected_labels)] == record["prompt_tokens"] + response_tokens
    assert example["labels"][: len(expected_labels)] == expected_labels


def test_documented_trl_recipe_keeps_the_answer_of_a_long_response():
    trl = pytest.importorskip("trl")
    tokenizer = build_reasoning_tokenizer()
    _, rows = export_response(tokenizer, "x " * 600 + "\\boxed{5}")
    recipe = re.search(r"SFTConfig\(.*\)", (ROOT / "docs" / "tuning.md").read_text(encoding="utf-8"))[0]
    settings = eval(recipe[:-1] + ", use_cpu=True, bf16=False)", {"SFTConfig": trl.SFTConfig})
    example = trl.SFTTrainer("model", args=settings, train_dataset=rows).train_dataset[0]
    assert tokenizer.decode(example["labels"][-10:]) == "\\boxed{5}<end>"


def test_steps_start_with_the_prefill_and_end_before_the_stop_sequence():
    _, rows = export_response(build_reasoning_tokenizer(), "5}\nQ: 7", "steps", prefill="\\boxed{", stop="\nQ:")
    assert (rows[0]["prompt"], rows[0]["completions"]) == ("Q", ["\\boxed{5}"])

"""Prompt, sampling and server settings in `reason`, training and `resume`."""

import datetime
import json
from pathlib import Path

import pytest
import torch
import yaml
from language import build_reasoning_tokenizer, byte_tokenizer, digits_model, save
from servers import serve

import lightsearch
from lightsearch.errors import InputError
from lightsearch.reasoning.records import Records
from lightsearch.reasoning.text_settings import parse_stop_sequences, unescape_line_breaks

ROWS = [{"question": f"Q{number}", "answer": 12} for number in range(6)]
SMALL_SEARCH = {"search": "chains", "budget": {"tokens": 32}, "max_tokens": 16, "quiet": True}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"), *digits_model(learns=True))


@pytest.fixture
def server():
    with serve() as running_server:
        yield running_server


def run_reason(model, server, **settings):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    defaults = SMALL_SEARCH | {"task": "rows.jsonl", "out": "out"}
    return lightsearch.reason(model=model, server=server.url, **defaults | settings)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (r"\nQuestion:", ["\nQuestion:"]),
        ("[/INST]", ["[/INST]"]),
        ("[a,b]", ["a", "b"]),
        (r'["</answer>", "\n\n"]', ["</answer>", "\n\n"]),
        ("[]", []),
        ("No", ["No"]),
    ],
)
def test_parse_stop_sequences(value, expected):
    assert parse_stop_sequences(value) == expected == parse_stop_sequences(expected)


def test_unescape_line_breaks_keeps_latex_commands():
    assert unescape_line_breaks(r"a \neq \nu_1\nuser\n\\n") == "a \\neq \\nu_1\nuser\n\\\\n"


def test_reason_grades_the_prefill_and_the_response_up_to_the_stop_sequence(model):
    with serve(script="2}\nQ: 99") as server:
        settings = {"raw_prompt": True, "prompt_template": r"{question}\nA: ", "prefill": r"\boxed{1", "stop": r"\nQ:"}
        run = run_reason(model, server, min_p=0.1, **settings)
        assert lightsearch.resume("out", quiet=True).config == run.config
    record = min(run.records("chains"), key=lambda record: record["number"])
    assert server.tokenizer.decode(record["prompt_tokens"]) == "Q0\nA: \\boxed{1"
    assert (record["response"], record["correct"]) == (r"\boxed{12}", True)
    assert {body["min_p"] for _, body in server.requests} == {0.1}


def test_training_and_evaluation_use_the_prompt_settings_and_betas(model):
    settings = {"prompt_template": "{question}!", "prefill": "1", "stop": ["1", "2", "3"], "max_tokens": 4}
    learner = {"problems": 2, "beta1": 0.8, "beta2": 0.95}
    run = lightsearch.train(
        algo="grpo", model=model, task=ROWS, budget={"steps": 1}, learner=learner, quiet=True, **settings
    )
    for record in Records(run.path, "chains"):
        assert byte_tokenizer().decode(record["prompt_tokens"]) == f"u:{record['prompt']}!<end>a:1"
        assert {len(branch["tokens"]) for branch in record["branches"]} == {1}
    assert lightsearch.evaluate(run, temperature=1)["length"] == 1
    assert lightsearch.evaluate(run)["answered"] == 1  # the prefill is an answer even before an end token
    optimiser = torch.load(run.path / "checkpoint.pt")["learner"]["optimiser"]
    assert tuple(optimiser["param_groups"][0]["betas"]) == (0.8, 0.95)


def test_paper_presets_ask_for_a_box_and_have_the_published_optimiser(cli):
    treerl = json.loads(cli("train", "treerl_paper", "task=sums", "--config", "--json")[1])
    deepsearch = json.loads(cli("train", "deepsearch_paper", "--config", "--json")[1])
    assert [treerl["learner"][name] for name in ("weight_decay", "beta1", "beta2")] == [0.1, 0.9, 0.95]
    assert all(r"\boxed{}" in preset["prompt_template"] for preset in (treerl, deepsearch))
    assert deepsearch["skip_bad_rows"]


def test_api_key_is_sent_only_to_a_server_that_the_user_names(model, server, monkeypatch):
    def is_key_sent(function, *arguments, **settings):
        server.requests.clear()
        server.listing_headers.clear()
        function(*arguments, quiet=True, **settings)
        return "own-key" in f"{server.requests} {server.listing_headers}"

    monkeypatch.setenv("LIGHTSEARCH_API_KEY", "own-key")
    run_reason(model, server, limit=1)
    Path("copies").mkdir()
    Path("copies/renamed.yaml").write_bytes(Path("out/config.yaml").read_bytes())
    Path("own.yaml").write_text(yaml.safe_dump({"server": server.url, "model": str(model), "prompt": "Q"}))
    assert not is_key_sent(lightsearch.resume, "out", limit=2)
    assert not is_key_sent(lightsearch.reason, "out/config.yaml")
    assert is_key_sent(lightsearch.resume, "out", server=server.url)
    assert not is_key_sent(lightsearch.reason, "copies/renamed.yaml", out="copy")
    assert is_key_sent(lightsearch.reason, "own.yaml", search="chains", max_tokens=2)
    with pytest.raises(InputError, match="add out=NEW"):
        lightsearch.reason("copies/renamed.yaml", limit=3)
    server.fault = lambda _: 401
    with pytest.raises(lightsearch.LightsearchError, match=f"add server={server.url}"):
        lightsearch.resume("out")
    with open("out/config.yaml", "a") as file:
        file.write("is_server_named: true\n")
    with pytest.raises(InputError, match="unknown setting"):
        lightsearch.resume("out")


@pytest.mark.parametrize(("stored", "new_limit"), [({}, 2), ({"task": "sums", "limit": 101, "concurrency": 1}, None)])
def test_resume_refuses_a_lower_limit_and_keeps_the_results(model, server, stored, new_limit):
    run_reason(model, server, **stored | {"budget": {"tokens": 1}})
    expected = {path: path.read_bytes() for path in Path("out").glob("*.json")}
    with pytest.raises(InputError, match="can only be raised"):
        lightsearch.resume("out", limit=new_limit)
    assert {path: path.read_bytes() for path in expected} == expected


def test_run_stored_without_the_prompt_settings_resumes_with_their_defaults(model, server):
    run_reason(model, server, limit=1)
    stored = yaml.safe_load(Path("out/config.yaml").read_bytes())
    for key in ("min_p", "stop", "prefill", "raw_prompt", "chat_template_kwargs", "chat_template_date"):
        del stored[key]
    Path("out/config.yaml").write_text(yaml.safe_dump(stored))
    with pytest.raises(InputError, match=r"min_p=0\.0, not 0\.1"):
        lightsearch.resume("out", min_p=0.1)
    assert lightsearch.export("out", "steps")["rows"]
    assert lightsearch.resume("out", limit=2, quiet=True).results["chains"]["problems"] == 2


def test_run_stored_without_a_date_resumes_with_the_date_in_its_prompts(server, tmp_path):
    server.tokenizer = build_reasoning_tokenizer()
    server.tokenizer.chat_template = "{{ strftime_now('%B %d, %Y') }}" + server.tokenizer.chat_template
    server.tokenizer.save_pretrained(tmp_path / "dated")
    date = datetime.date.today() - datetime.timedelta(days=3)
    run_reason(tmp_path / "dated", server, limit=1, chat_template_date=str(date))
    stored = yaml.safe_load(Path("out/config.yaml").read_bytes())
    del stored["chat_template_date"]
    Path("out/config.yaml").write_text(yaml.safe_dump(stored))
    records = lightsearch.resume("out", limit=2, quiet=True).records("chains")
    prompts = sorted(server.tokenizer.decode(record["prompt_tokens"]) for record in records)
    assert prompts == [f"{date:%B %d, %Y}u:Q{number}<end>a:" for number in range(2)]


@pytest.mark.parametrize("server_type", ["llamacpp", "sglang"])
def test_run_stored_without_a_filter_order_resumes_in_the_servers_order(model, server_type):
    with serve(server_type) as server:
        run_reason(model, server, limit=1, top_p=0.9)
        assert ("samplers" in server.requests[-1][1]) == (server_type == "llamacpp")
        stored = yaml.safe_load(Path("out/config.yaml").read_bytes()) | {"top_k": 5}
        del stored["min_p"], stored["server_filter_order"]
        Path("out/config.yaml").write_text(yaml.safe_dump(stored))
        server.requests.clear()
        lightsearch.resume("out", limit=2, quiet=True)
        assert run_reason(model, server, limit=3, top_p=0.9, top_k=5).results["chains"]["problems"] == 3
    assert not any("samplers" in body for _, body in server.requests)

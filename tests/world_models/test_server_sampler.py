"""The server back end, on a real llama-server and on a stand-in for vLLM and SGLang."""

import os
import socket
import subprocess

import numpy as np
import pytest
import torch
from language import SMOL, byte_tokenizer, require_smol, separate_log_probabilities
from servers import serve
from transformers import AutoModelForCausalLM, AutoTokenizer

from lightsearch.errors import InputError, LightsearchError
from lightsearch.mcts import Beam, Chains, EPTree
from lightsearch.world_models import ServerSampler
from lightsearch.world_models.language.address import api_address


@pytest.mark.parametrize("shape", ["vllm", "sglang"])
def test_steps_and_ends_are_told_apart_in_token_ids(shape):
    with serve(shape) as server:
        sampler = ServerSampler(server.url, byte_tokenizer(), temperature=0.9)
        result = Beam().search(sampler, ["Why?"], seed=0)
    assert {node.text[:-1] for node in result.tree(0).walk() if node.parent} == {"Hm\n", "Answer: "}
    assert all(leaf.finished and leaf.tokens[-1] == 0 for leaf in result.leaves[0])
    bodies = [body for _, body in server.requests[1:]]
    assert bodies[-1]["prompt"] == sampler.tokenizer.encode("u:Why?<end>a:Hm\n\n")
    assert {(body["temperature"], body["top_p"], body["top_k"], body["min_p"]) for body in bodies} == {(0.9, 1, -1, 0)}
    assert len({body["seed"] for body in bodies}) == len(bodies)


def test_a_passing_refusal_is_retried():
    with serve() as server:
        sampler, faults = ServerSampler(server.url, byte_tokenizer()), [429, 503]
        server.fault = lambda _: faults.pop() if faults else None
        assert Chains(chains=1).search(sampler, ["Why?"], seed=0).best[0].finished
        assert not faults


def test_a_server_without_token_ids_is_refused_at_once():
    with serve("sglang") as server, pytest.raises(LightsearchError, match="every token's id"):
        server.fault = lambda _: "no ids"
        ServerSampler(server.url, byte_tokenizer())


def test_openais_own_credentials_are_not_sent(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    with serve() as server:
        ServerSampler(server.url, byte_tokenizer())
    assert "private" not in str(server.requests)


@pytest.mark.parametrize("url", ["localhost:80", "http://localhost:80/", "http://localhost:80/v1/chat/completions"])
def test_an_address_may_be_written_in_any_usual_way(url):
    assert api_address(url) == "http://localhost:80/v1"


@pytest.mark.parametrize(
    "url", ["http://me:secret@localhost", "localhost/v1?key=secret", "ftp://secret", "localhost:secret"]
)
def test_an_address_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(InputError) as refusal:
        api_address(url)
    assert "secret" not in str(refusal.value)


@pytest.fixture(scope="module")
def llama_server():
    program, weights = os.environ.get("LLAMA_SERVER"), os.environ.get("SMOLLM2_GGUF")
    if not (program and weights):
        pytest.skip("set LLAMA_SERVER and SMOLLM2_GGUF to llama-server and its model, as .ci/run does")
    require_smol()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", weights, "--host", "127.0.0.1", "--port", str(port), "-np", "2", "-c", "1024"]
    command += ["--threads", "1"]  # its threads spin, which is slow beside other tests
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        yield f"127.0.0.1:{port}"
        process.kill()


def test_smollm2_answers_through_llama_server(llama_server):
    sampler = ServerSampler(llama_server, SMOL, retries=8, max_tokens=16)
    result = EPTree(chains=2, forks=1, branches=1).search(sampler, ["What is the capital of France?"], seed=0)
    assert "Paris" in sampler.decode(result.best[0].tokens)
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    for leaf in result.leaves[0]:
        assert leaf.finished == (leaf.tokens[-1] == sampler.tokenizer.eos_token_id)
        np.testing.assert_allclose(leaf.log_probabilities, separate_log_probabilities(model, leaf), atol=0.1)


def test_llama_server_loses_no_id_to_a_stop_text_or_a_split_character(llama_server):
    sampler = ServerSampler(llama_server, SMOL, retries=8, temperature=0)
    root = sampler.start(["Repeat."])[0]

    def after(text, most, stop=()):
        ids = sampler.tokenizer.encode(text)
        step = sampler.extend([root.followed_by(ids, [0] * len(ids), False)], most, stop)
        return sampler.decode(step.tokens[0]), step.finished[0]

    assert after("\U0001f600" * 8, 6) == ("\U0001f600" * 2, False)
    assert after("1, 2, 3, 4, 5, ", 20, ",") == ("6,", False)


def test_llama_server_samples_only_the_tokens_that_transformers_keeps(llama_server):
    sampling = {"temperature": 0.6, "top_p": 0.5, "min_p": 0.05}
    sampler = ServerSampler(llama_server, SMOL, retries=8, raw_prompt=True, **sampling)
    root = sampler.start(["My favourite animal is the"])[0]
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    options = {"do_sample": True, "top_k": 0, "output_scores": True, "return_dict_in_generate": True}
    output = model.generate(torch.tensor([root.prompt.tokens.tolist()]), max_new_tokens=1, **options, **sampling)
    expected = set(output.scores[0][0].isfinite().nonzero()[:, 0].tolist())
    actual = {int(tokens[0]) for tokens in sampler.extend([root] * 30, 1).tokens}
    assert actual <= expected and len(actual) > len(expected) / 2


def test_llama_server_finishes_a_response_at_a_stop_sequence(llama_server):
    stop = ["a", "b", "c", "d", " 8"]
    sampler = ServerSampler(llama_server, SMOL, retries=8, temperature=0, max_tokens=16, raw_prompt=True, stop=stop)
    leaf = Chains(chains=1).search(sampler, ["1, 2, 3, 4, 5,"], seed=0).best[0]
    assert leaf.finished and sampler.decode_response(leaf) == " 6, 7,"


def test_another_models_tokenizer_is_refused(llama_server):
    with pytest.raises(InputError, match="tokenizer is not that of"):
        ServerSampler(llama_server, byte_tokenizer(), retries=8)
    assert ServerSampler(llama_server, AutoTokenizer.from_pretrained(SMOL)).context == 511

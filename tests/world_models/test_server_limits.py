"""The servers' limits and sampling orders, and the credentials that a request carries, on a mock server."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language import byte_tokenizer
from servers import serve

from lightsearch.errors import InputError, LightsearchError
from lightsearch.mcts import Chains, Point
from lightsearch.world_models import ServerSampler


@pytest.fixture(scope="module")
def server():
    with serve(script="") as running_server:
        yield running_server


STOP_SEQUENCES = st.lists(st.text("abc", min_size=2, max_size=4), max_size=7)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.text("abc", min_size=3, max_size=16), STOP_SEQUENCES, STOP_SEQUENCES, st.integers(1, 16), st.integers(0, 1))
def test_branch_ends_at_the_first_stop_sequence_under_any_reply_cap(server, script, stop, step_stop, cap, offset):
    server.script = script
    server.max_reply_tokens = cap
    sampler = ServerSampler(server.url, server.tokenizer, stop=stop)
    fork = sampler.start(["Q"])[0].followed_by(server.tokenizer.encode(script[:offset]), [0] * offset, False)
    end = sampler.extend([fork], 99, step_stop).nodes[0]

    response_ends = [script.index(sequence) + len(sequence) for sequence in stop if sequence in script]
    step_ends = [script.index(text, offset) + len(text) for text in step_stop if text in script[offset:]]
    response_end = min(response_ends, default=len(script) + 1)
    assert end.depth == min([response_end, *step_ends]) == len(end.log_probabilities)
    assert end.finished == (end.depth == response_end)
    assert sampler.decode(end.tokens) == script[: end.depth]


def test_capped_replies_are_continued_to_max_tokens_with_new_seeds():
    with serve(script="x" * 99, max_reply_tokens=8) as server:
        sampler = ServerSampler(server.url, byte_tokenizer(), max_tokens=20)
        (leaf,) = Chains(chains=1).search(sampler, ["Q"], seed=0).leaves[0]
    assert leaf.truncated and leaf.depth == 20
    assert len({body["seed"] for _, body in server.requests[1:]}) == 3


@pytest.mark.parametrize("max_prompt_tokens", [293, 120])
def test_sglang_accepts_a_fork_before_the_last_token(max_prompt_tokens):
    with serve("sglang", "x" * 999, max_prompt_tokens) as server:
        sampler = ServerSampler(server.url, byte_tokenizer())
        leaf = sampler.extend(sampler.start(["Q"]), 999).nodes[0]
        assert len(leaf.prompt.tokens) + leaf.depth == max_prompt_tokens + 1
        assert sampler.extend([Point(leaf.sequence, leaf.offset - 1)], 999).truncated[0]
        with pytest.raises(InputError, match="no room"):
            sampler.start(["x" * max_prompt_tokens])


def test_adapter_has_the_context_length_of_its_parent():
    with serve() as server:
        server.cards.append({"id": "adapter", "owned_by": "vllm", "max_model_len": None, "parent": "tiny"})
        assert ServerSampler(server.url, byte_tokenizer(), served_model="adapter").context == 299


def test_llama_cpp_gets_the_order_of_its_samplers():
    with serve("llamacpp") as server:
        ServerSampler(server.url, byte_tokenizer(), top_p=0.9, top_k=5, min_p=0.1)
    body = server.requests[-1][1]
    assert body["samplers"] == ["temperature", "top_k", "top_p", "min_p"]
    assert (body["top_p"], body["top_k"], body["min_p"], body["mirostat"]) == (0.9, 5, 0.1, 0)


@pytest.mark.parametrize(
    ("shape", "sampling", "message"),
    [
        ("vllm", {"top_p": 0.9, "min_p": 0.1}, "set min_p=0 or top_p=1"),
        ("sglang", {"top_p": 0.9, "top_k": 20}, "set top_k=0 or top_p=1"),
        ("vllm", {"temperature": 2.5}, "answered 400.*temperature"),
    ],
)
def test_sampling_that_a_server_cannot_reproduce_is_refused_at_the_start(shape, sampling, message):
    with serve(shape) as server, pytest.raises(LightsearchError, match=message):
        ServerSampler(server.url, byte_tokenizer(), **sampling)


@pytest.mark.parametrize("api_key", ["", "own-key"])
def test_openai_custom_headers_are_not_sent(monkeypatch, api_key):
    monkeypatch.setenv("LIGHTSEARCH_API_KEY", api_key)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer private\nX-Key: private\nUser-Agent: private")
    with serve() as server:
        ServerSampler(server.url, byte_tokenizer())
    assert "private" not in f"{server.requests} {server.listing_headers}"
    assert server.requests[0][0]["Authorization"] == f"Bearer {api_key or 'none'}"

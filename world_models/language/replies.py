"""Read token ids and log-probabilities out of the shapes in which servers send them."""

from typing import Any, NamedTuple

_MALFORMED = (TypeError, LookupError, ValueError, AttributeError)


class Reply(NamedTuple):
    tokens: list[int]
    log_probabilities: list[float]
    text: str
    ended: bool  # by the model, and not by the length or, where the server tells them apart, by a stop text


def read_completion(body: Any) -> Reply | None:
    """From /v1/completions; None unless it accounts for every token."""
    try:
        choice = body["choices"][0]
        if entries := choice["logprobs"].get("content"):  # llama.cpp
            tokens, values = [entry["id"] for entry in entries], [entry["logprob"] for entry in entries]
        else:
            names, values = choice["logprobs"].get("tokens"), choice["logprobs"]["token_logprobs"]
            tokens = choice.get("token_ids") or [name.split("token_id:")[1] for name in names]
        if not len(tokens) == len(values) == body["usage"]["completion_tokens"]:
            return None
        at_stop = isinstance(choice.get("stop_reason") or choice.get("matched_stop"), str)
        ended = {"stop": not at_stop, "length": False}[choice["finish_reason"]]
        return Reply(list(map(int, tokens)), list(map(float, values)), str(choice["text"]), ended)
    except _MALFORMED:
        return None


def read_llama_native(body: Any) -> Reply | None:
    """From llama.cpp's /completion. The tokens that it gives no log-probability for count as certain."""
    try:
        entries, values = list(reversed(body.get("completion_probabilities", []))), []
        for token in body["tokens"]:
            values.append(float(entries.pop()["logprob"]) if entries and entries[-1]["id"] == token else 0.0)
        return Reply(list(map(int, body["tokens"])), values, str(body["content"]), body["stop_type"] == "eos")
    except _MALFORMED:
        return None

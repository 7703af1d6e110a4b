"""The server back end: vLLM, SGLang or llama.cpp, through their OpenAI-compatible API."""

import asyncio
import random
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import numpy as np

from lightsearch.errors import InputError, require_whole, unknown
from lightsearch.mcts.sequences.sampler import Request
from lightsearch.world_models.language import dialects
from lightsearch.world_models.language.client import ServerClient, ServerError
from lightsearch.world_models.language.loading import load
from lightsearch.world_models.language.replies import Reply, read_completion, read_llama_native
from lightsearch.world_models.language.sampling import Sampling
from lightsearch.world_models.language.stopping import count_tokens_to_stop
from lightsearch.world_models.language.text import TextSampler

_PROBE_TEXT = "The days of the week are Monday, Tuesday,"
_TOO_LONG_STATUS_CODES = (400, 413, 422)


class _Generation:
    """The tokens of one request so far. A server that caps its replies takes several to complete it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.rng = random.Random(request.seed)
        self.tokens: list[int] = []
        self.log_probabilities: list[float] = []


class ServerSampler(TextSampler):
    """url: the server's address. Its key, if it has one, comes from the variable LIGHTSEARCH_API_KEY.

    tokenizer: that of the served model, as a name on the hub, a folder or an object.
    served_model: its name on the server. Default: the only one there, or the one named like the tokenizer.
    concurrency: requests in flight. timeout: seconds for each try. retries: further tries.
    send_api_key: false for a `url` that the user did not choose.
    server_filter_order: leave the order of temperature, top_k, top_p and min_p to the server.
    sampling: the fields of `Sampling`.
    """

    def __init__(
        self,
        url: str,
        tokenizer: Any,
        *,
        served_model: str | None = None,
        concurrency: int = 32,
        timeout: float = 600.0,
        retries: int = 3,
        send_api_key: bool = True,
        server_filter_order: bool = False,
        **sampling: Any,
    ) -> None:
        settings = Sampling(**sampling)
        require_whole("concurrency", concurrency, 1, 1000)
        self._client = ServerClient(url, timeout, retries, send_api_key)
        self.url = self._client.url
        self._concurrency = concurrency
        self._semaphore = asyncio.Semaphore(concurrency)
        self._futures: dict[Future[Reply], _Generation] = {}
        self._uses_native_route = False

        cards = self._fetch_model_cards()
        self.served_model = served_model or (next(iter(cards)) if len(cards) == 1 else str(tokenizer))
        if self.served_model not in cards:
            raise unknown("served_model", self.served_model, cards)
        self._server_type = cards[self.served_model].get("owned_by")
        self._sampling_fields = dialects.build_sampling_fields(self._server_type, settings)
        if server_filter_order:
            self._sampling_fields.pop("samplers", None)
        else:
            dialects.require_same_distribution(self._server_type, settings)

        context = dialects.get_context_length(cards, self.served_model)
        tokenizer = load("AutoTokenizer", tokenizer) if isinstance(tokenizer, str | Path) else tokenizer
        super().__init__(tokenizer, context and context - 1, settings)  # some servers keep the last position free
        is_context_exact = self._server_type == dialects.LLAMA_CPP or (self._server_type == dialects.VLLM and context)
        self._accepted_length = self.context if is_context_exact else 1
        self._probe_tokens = tokenizer.encode(_PROBE_TEXT)
        self._require_same_tokens()
        if settings.temperature > dialects.MAX_VLLM_TEMPERATURE:  # get a refusal now, before a run is created
            self._client.schedule(self._complete(self._build_body(self._probe_tokens, 1, 0))).result()

    def __str__(self) -> str:
        return f"{self.served_model} at {self.url}"

    def _fetch_model_cards(self) -> dict[str, dict[str, Any]]:
        listing = self._client.schedule(self._client.send("/models")).result()
        try:
            return {card["id"]: card for card in listing["data"]}
        except TypeError, KeyError:
            raise ServerError(f"{self.url}/models is not the model list of an OpenAI-compatible server") from None

    def _require_same_tokens(self) -> None:
        body = self._build_body(self._probe_tokens, 4, 0) | {"temperature": 0.0}
        reply = self._client.schedule(self._complete(body)).result()
        texts = (
            reply.text,
            self.decode(reply.tokens),
            self._detokenizer.decode_all(reply.tokens),
            self.tokenizer.decode(reply.tokens, skip_special_tokens=True),
        )
        actual, *expected = ("".join(text.replace("\ufffd", "").split()) for text in texts)
        if actual not in expected:
            raise InputError(f"the tokenizer is not that of {self.served_model}: set model= to what the server runs")

    def _accepts_length(self, token_count: int) -> bool:
        """Return whether the server adds a token to a prompt of `token_count` - 1 tokens, without truncating it."""
        prompt = np.resize(self._probe_tokens, token_count - 1).tolist()
        try:
            reply = self._client.schedule(self._client.send("/completions", self._build_body(prompt, 1, token_count)))
            body = reply.result()
        except ServerError as error:
            if error.status_code in _TOO_LONG_STATUS_CODES:
                return False
            raise
        return read_completion(body) is not None and body["usage"].get("prompt_tokens", len(prompt)) >= len(prompt)

    def _fit_to_context(self, token_count: int) -> int:
        """Find the limit by bisection where the server does not report it.

        SGLang's depends on its cache and its reserved tokens, and a fork sends most of a response as its prompt.
        """
        candidate = min(token_count + token_count // 4, self.context)  # the margin also covers longer prompts
        while self._accepted_length < min(token_count, self.context):
            if self._accepts_length(candidate):
                self._accepted_length = candidate
            else:
                self.context = candidate - 1
            candidate = (self._accepted_length + self.context + 1) // 2
        return super()._fit_to_context(token_count)

    def _build_body(self, prompt: list[int], max_tokens: int, seed: int) -> dict[str, Any]:
        return {
            "model": self.served_model,
            "prompt": prompt,
            "max_tokens": max_tokens,
            "stop": [],
            "seed": seed,
            "logprobs": 1,
            "return_token_ids": True,
            "return_tokens_as_token_ids": True,
            **self._sampling_fields,
        }

    async def _complete(self, body: dict[str, Any]) -> Reply:
        async with self._semaphore:
            reply = None if self._uses_native_route else read_completion(await self._client.send("/completions", body))
            if reply is None and self._server_type == dialects.LLAMA_CPP:
                # Its OpenAI route drops the ids of a stop text and of split characters; its own route has them.
                self._uses_native_route = True
                url = self.url.removesuffix("/v1") + "/completion"
                reply = read_llama_native(await self._client.send(url, body | {"n_probs": 1, "return_tokens": True}))
        if reply is None or not 1 <= len(reply.tokens) <= body["max_tokens"]:
            raise ServerError(
                f"the server at {self.url} did not return every token's id and log-probability: "
                "it must be a recent vLLM, SGLang or llama.cpp"
            )
        return reply

    def _request_remaining_tokens(self, generation: _Generation) -> None:
        request = generation.request
        prompt = request.node.prompt.tokens.tolist() + request.node.tokens.tolist() + generation.tokens
        body = self._build_body(prompt, request.max_tokens - len(generation.tokens), generation.rng.getrandbits(31))
        body["stop"] = list(dict.fromkeys(request.stop + self.sampling.stop))[: dialects.MAX_SERVER_STOP_COUNT]
        self._futures[self._client.schedule(self._complete(body))] = generation

    def _add_reply(self, generation: _Generation, reply: Reply) -> None:
        """Set the request's `end` if `reply` completes it. Tokens after a stop sequence are discarded."""
        request = generation.request
        generation.tokens += reply.tokens
        generation.log_probabilities += reply.log_probabilities
        tokens = generation.tokens
        step_length = count_tokens_to_stop(self.decode, [], tokens, request.stop)
        response_length = count_tokens_to_stop(self.decode, request.node.tokens.tolist(), tokens, self.sampling.stop)
        length = min(step_length or len(tokens), response_length or len(tokens))
        request.stopped = length == step_length
        finished = length == response_length or (reply.ended and not request.stopped)
        if finished or request.stopped or length == request.max_tokens:
            request.end = request.node.followed_by(tokens[:length], generation.log_probabilities[:length], finished)

    @property
    def pending(self) -> int:
        return len(self._futures)

    @property
    def has_room(self) -> bool:
        return self.pending < self._concurrency

    def submit(self, request: Request) -> None:
        self._request_remaining_tokens(_Generation(request))

    def collect(self) -> list[Request]:
        """A failure is raised only once the replies that came in with it have been handed over."""
        requests: list[Request] = []
        while self._futures and not requests:
            done = wait(self._futures, return_when=FIRST_COMPLETED).done
            for future in [future for future in done if not future.exception()] or done:
                reply = future.result()
                generation = self._futures.pop(future)
                self._add_reply(generation, reply)
                if generation.request.end is None:
                    self._request_remaining_tokens(generation)
                else:
                    requests.append(generation.request)
        return requests

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()
        self._futures.clear()

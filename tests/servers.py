"""A small OpenAI-compatible server on loopback, which replies in vLLM's or SGLang's shape and can misbehave."""

import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from language import byte_tokenizer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.server.listing_headers.append(dict(self.headers))
        self.reply(200, {"data": self.server.cards})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(({name.title(): value for name, value in self.headers.items()}, body))
        fault = server.fault(server.tokenizer.decode(body["prompt"]))
        if fault == "stall":
            server.released.wait(20)
        elif isinstance(fault, int):
            self.reply(fault, {"error": {"message": f"no, {self.headers['Authorization']}"}})
        elif len(body["stop"]) > 4 or body["temperature"] > 2 or len(body["prompt"]) > server.max_prompt_tokens:
            self.reply(400, {"error": {"message": "stop, temperature or prompt exceeds its limit"}})
        elif fault != "die":
            self.reply(200, self.completion(body, fault))

    def generate_tokens(self, body, rng):
        """Return the rest of the response, up to its end token or a stop sequence."""
        tokenizer = self.server.tokenizer
        prompt = tokenizer.decode(body["prompt"])
        if self.server.script is None:
            ids = [*tokenizer.encode(f"Hm\n\nAnswer: {rng.randint(1, 3)}"), 0]
            return ids[4:] if prompt.endswith("\n\n") else ids[:4] if body["stop"] else ids
        remainder = self.server.script.removeprefix(prompt.rpartition("<end>a:")[2])
        ends = [remainder.index(sequence) + len(sequence) for sequence in body["stop"] if sequence in remainder]
        return tokenizer.encode(remainder[: min(ends)]) if ends else [*tokenizer.encode(remainder), 0]

    def completion(self, body, fault):
        tokenizer, rng = self.server.tokenizer, random.Random(body["seed"])
        ids = self.generate_tokens(body, rng)
        max_tokens = min(body["max_tokens"], self.server.max_reply_tokens)
        reason, ids = "stop" if len(ids) <= max_tokens else "length", ids[:max_tokens]
        matched = body["stop"][0] if reason == "stop" and ids[-1] else None
        choice = {"text": tokenizer.decode(ids, skip_special_tokens=True), "finish_reason": reason}
        choice["logprobs"] = {"token_logprobs": [-rng.random() for _ in ids], "tokens": ["x"] * len(ids)}
        if self.server.shape == "vllm":
            choice["logprobs"]["tokens"], choice["stop_reason"] = [f"token_id:{id}" for id in ids], matched
        elif fault != "no ids":
            choice |= {"token_ids": ids, "matched_stop": matched or 0}
        return {"choices": [choice], "usage": {"completion_tokens": len(ids)}}


@contextmanager
def serve(shape="vllm", script=None, max_prompt_tokens=299, max_reply_tokens=2**20):
    """Set `fault` to a function of the prompt, which gives a status, "stall", "die", "no ids" or None.

    script: the text of every response. Default: two steps, which end in a random digit.
    """
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.shape, server.tokenizer, server.requests, server.fault = shape, byte_tokenizer(), [], lambda _: None
        server.url, server.released = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.cards = [{"id": "tiny", "owned_by": shape, "max_model_len": 300}]
        server.script = script
        server.max_prompt_tokens = max_prompt_tokens
        server.max_reply_tokens = max_reply_tokens
        server.listing_headers = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()

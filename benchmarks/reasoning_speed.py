"""Useful tokens per second under EPTree (6, 2, 1, 2), beside transformers and llama-server.

python benchmarks/reasoning_speed.py GSM8K.jsonl --llama-server PROGRAM --gguf FILE

The same policy drives every back end, in 16 bits, on the same threads. Useful tokens are those of the tree's
branches, so prompts, padding and recomputed prefixes cost time and earn nothing. Loading is not timed.
"""

import argparse
import socket
import subprocess
import time
from contextlib import closing, contextmanager, nullcontext

import torch
from peer_transformers import Generate, GenerateBatch
from transformers import AutoModelForCausalLM

from lightsearch.games import load_task
from lightsearch.mcts import EPTree
from lightsearch.world_models import LocalSampler, ServerSampler

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def llama_server(options, sampling):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"-m": options.gguf, "--port": port, "-t": torch.get_num_threads(), "-np": options.slots}
    words = [str(word) for pair in (settings | {"-c": 512 * options.slots}).items() for word in pair]
    with subprocess.Popen([options.llama_server, *words], stderr=subprocess.DEVNULL) as process:
        try:
            yield ServerSampler(f"127.0.0.1:{port}", MODEL, retries=8, concurrency=options.slots, **sampling)
        finally:
            process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task")
    parser.add_argument("--problems", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--only", nargs="+", help="the back ends to run")
    parser.add_argument("--llama-server")
    parser.add_argument("--gguf")
    parser.add_argument("--paged-rows", type=int, default=24)
    parser.add_argument("--page", type=int, default=16)
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--max-tokens", type=int, default=256)
    options = parser.parse_args()
    sampling = {"max_tokens": options.max_tokens, "temperature": 1.0}

    def model():
        return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)

    ours = LocalSampler(MODEL, device="cpu", precision="bfloat16", **sampling)
    back_ends = {
        "lightsearch": lambda: nullcontext(ours),
        "generate 24": lambda: nullcontext(Generate(model(), ours, 24)),
        "generate 96": lambda: nullcontext(Generate(model(), ours, 96)),
        "generate_batch": lambda: closing(GenerateBatch(model(), ours, options.paged_rows, options.page)),
    }
    if options.llama_server:
        back_ends["llama-server"] = lambda: llama_server(options, sampling)
    for count in options.problems:
        problems, speeds = load_task(options.task, limit=count).problems, []
        for name in options.only or back_ends:
            if name == "generate 96" and count == 1:  # one problem has only 24 forks
                continue
            with back_ends[name]() as sampler:
                EPTree(tokens=4).search(sampler, ["Hello."], seed=0)
                torch.manual_seed(0)
                began = time.perf_counter()
                tokens = EPTree().search(sampler, problems, seed=0).tokens.sum()
                speeds.append(tokens / (time.perf_counter() - began))
            print(f"{count:3} problems  {name:15}{tokens:8,} tokens{speeds[-1]:7.0f} a second", end="")
            print(f"  {speeds[0] / speeds[-1]:5.1f}x", flush=True)


if __name__ == "__main__":
    main()

"""The packed update beside the per-path one, and a whole TreeRL step beside TRL's GRPOTrainer.

python benchmarks/tuning_speed.py GSM8K.jsonl

SmolLM2-135M-Instruct, float32 weights and bfloat16 arithmetic, 30 responses to a prompt of up to 256 tokens. The
reward is a checksum of the response, so that every response has something to teach: this model solves almost no GSM8K
problem, and our learner would skip such trees.
"""

import argparse
import os
import tempfile
import time
import zlib

import torch
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.games import load_task
from lightsearch.mcts import EPTree
from lightsearch.tuning.credit import TreeRL
from lightsearch.tuning.learner import PolicyLearner, weighted_paths
from lightsearch.tuning.trainer import Tuner
from lightsearch.tuning.weights import load_start
from lightsearch.world_models.language.packed_model import PackedModel

LEAVES = 30


def reward(response, row=None):
    return zlib.crc32(response.encode()) / 2**32


def compare_updates(tuner):
    """Forward and backward over the same trees. Per-path batches are sorted by length, so little is padding."""
    config, network, seconds = tuner.config, tuner.trainee.packed.network, {}
    advantages = {leaf: each for group in tuner.curriculum.collect()[0] for leaf, each in group.advantages.items()}
    for name, share in [("packed", True), ("per path", False)] * 2:  # the first to run pays for fresh memory
        model = PackedModel(network, 1.0, True, config.learner.pack_tokens, share)
        learner, began = PolicyLearner(model, config.learner, config.loss), time.perf_counter()
        learner.accumulate(packs := model.packs(weighted_paths(advantages, config.loss)))
        seconds[name] = time.perf_counter() - began
        network.zero_grad()
        tokens = sum(len(pack.tokens) for pack in packs)
        print(f"{name:9}{tokens:7,} tokens {seconds[name]:6.1f} s", flush=True)
    print(f"packed is {seconds['per path'] / seconds['packed']:.2f}x as fast, the second time")


def trl_seconds(config, problems, rows):
    times = []

    class Clock(TrainerCallback):
        def on_step_begin(self, *_, **__):
            times.append(time.perf_counter())

        on_step_end = on_step_begin

    def rewards(completions, **_):
        return [reward(completion[0]["content"]) for completion in completions]

    with tempfile.TemporaryDirectory() as folder:
        settings = GRPOConfig(
            folder,
            max_steps=1,
            num_generations=LEAVES,
            per_device_train_batch_size=rows,
            gradient_accumulation_steps=len(problems) * LEAVES // rows,
            max_completion_length=config.max_tokens,
            gradient_checkpointing=False,
            model_init_kwargs={"dtype": torch.float32},
            bf16=True,
            use_cpu=True,
            save_strategy="no",
            disable_tqdm=True,
        )
        prompts = Dataset.from_list([{"prompt": problem.messages} for problem in problems])
        GRPOTrainer(config.model, rewards, settings, prompts, callbacks=[Clock()]).train()
    return times[-1] - times[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task")
    parser.add_argument("--problems", type=int, default=2)
    parser.add_argument("--trl-rows", type=int, default=6, help="per backward pass")
    parser.add_argument("--max-tokens", type=int, default=256)
    options = parser.parse_args()
    os.environ["ACCELERATE_USE_CPU"] = "true"

    task = load_task(options.task, limit=options.problems, verifier=reward)
    learner = {"problems": options.problems}
    settings = {"algo": "treerl", "task": options.task, "max_tokens": options.max_tokens, "learner": learner}
    config = compose(None, settings | {"precision": "bfloat16", "device": "cpu"}, Code())
    tuner = Tuner(config, load_start(config, config.model), (task, task), EPTree(), TreeRL())

    began = time.perf_counter()
    tuner.iterate()
    ours, responses = time.perf_counter() - began, LEAVES * options.problems
    print(
        f"lightsearch {responses / ours:.2f} responses a second, {tuner.metrics()['length']:.0f} tokens each",
        flush=True,
    )
    compare_updates(tuner)
    del tuner
    if options.trl_rows:
        theirs = trl_seconds(config, task.problems, options.trl_rows)
        print(f"TRL         {responses / theirs:.2f} responses a second  {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()

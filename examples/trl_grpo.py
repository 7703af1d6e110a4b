"""TRL's GRPOTrainer on EPTree's paths, with TreeRL's advantage for each token. For one process.

python examples/trl_grpo.py [MODEL]
"""

import sys

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import lightsearch
from lightsearch.games import load_task
from lightsearch.mcts import EPTree
from lightsearch.world_models import LocalSampler

SEARCH, LEAVES = EPTree(chains=2, forks=1), 6  # M(1 + NLT)


class TreeTrainer(GRPOTrainer):
    def __init__(self, model, problems, args):
        rows = Dataset.from_list([{"prompt": problem.prompt} for problem in problems])
        super().__init__(model, self.tree_rewards, args, rows, rollout_func=self.search)
        self.problems = {problem.prompt: problem for problem in problems}
        self.sampler = LocalSampler(  # it follows the optimiser
            self.model,
            self.processing_class,
            max_tokens=args.max_completion_length,
            temperature=args.temperature,
            top_p=args.top_p,
            top_k=args.top_k or 0,
            min_p=args.min_p or 0.0,
            chat_template_kwargs=args.chat_template_kwargs or {},
        )

    def search(self, prompts, trainer):
        problems = [self.problems[prompt] for prompt in prompts[::LEAVES]]  # TRL lists a prompt once per leaf
        self.paths = lightsearch.rollouts(self.sampler, problems, search=SEARCH, seed=self.state.global_step)
        return {
            "prompt_ids": [path.prompt_ids for path in self.paths],
            "completion_ids": [path.token_ids for path in self.paths],
            "logprobs": [path.log_probabilities for path in self.paths],
        }

    def tree_rewards(self, **_):
        return [path.reward for path in self.paths]

    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        advantages = [torch.tensor(path.advantages) for path in self.paths]
        batch["advantages"] = torch.nn.utils.rnn.pad_sequence(advantages, batch_first=True).to(self.model.device)
        return batch


if __name__ == "__main__":
    settings = GRPOConfig(
        "runs/trl",
        max_steps=2,
        num_generations=LEAVES,
        per_device_train_batch_size=2 * LEAVES,
        max_completion_length=96,
        learning_rate=1e-5,
        logging_steps=1,
        use_cpu=not torch.cuda.is_available(),
    )
    name = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
    TreeTrainer(name, load_task("arithmetic", split="train").problems, settings).train()

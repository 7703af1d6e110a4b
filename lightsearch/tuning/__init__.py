"""Train language models on their own search: TreeRL, DeepSearch and GRPO."""

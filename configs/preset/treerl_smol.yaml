# @package _global_
# TreeRL on SmolLM2-135M-Instruct and word problems, in half an hour on a CPU
algo: treerl
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: arithmetic
max_tokens: 128
temperature: 0.8
search: {chains: 4, forks: 1}
budget: {minutes: 30}
held_out: {problems: 300, every: 40}
learner: {learning_rate: 2e-5}
checkpoint_seconds: 600

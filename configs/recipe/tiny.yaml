# @package _global_
# A transformer of 0.2 million weights, which a run makes for itself, on sums of eight digits
model: tiny
task: sums
max_tokens: 32
precision: float32
batch: 1024
keep_trees: 0.02
budget: {minutes: 0.5}
held_out: {problems: 500, temperature: 1, every: 5}
learner: {problems: 64, updates: 4, learning_rate: 1.5e-4, pack_tokens: 4096}

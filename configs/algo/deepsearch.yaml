# @package _global_
# A language model learns from frontier search on its hard problems, by Tree-GRPO
algo: deepsearch
search: frontier
credit: tree_grpo
loss: {clip_high: 0.28, dual_clip: 10}
hard_set: {samples: 4}

# @package _global_
# A language model learns from independent samples: the baseline, with DAPO's clip and token average
algo: grpo
search: {name: chains, chains: 8}
credit: grpo
loss: {clip_high: 0.28}

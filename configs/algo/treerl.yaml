# @package _global_
# A language model learns from EPTree's forks, by TreeRL's process reward
algo: treerl
search: eptree
credit: treerl
loss: {clip_high: 0.26, average: sequence}

# @package _global_
# MuZero over a few sampled actions at each node
defaults:
  - muzero
  - _self_

algo: sampled_muzero
model: {sampled: true}

# @package _global_
# EfficientZero V2's recipe for control: sampled actions, and no value prefix
defaults:
  - efficientzero_v2
  - _self_

algo: sampled_efficientzero
model: {sampled: true, value_prefix: false}

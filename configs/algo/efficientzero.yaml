# @package _global_
# MuZero with a consistency loss, a value prefix, off-policy correction and augmentation
defaults:
  - muzero
  - /recipe/efficient
  - _self_

algo: efficientzero

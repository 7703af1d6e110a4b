# @package _global_
# MuZero with afterstates, and chance codes that it learns from observations
defaults:
  - gumbel_muzero
  - _self_

algo: stochastic_muzero
model: {codes: 32, consistency: 2}

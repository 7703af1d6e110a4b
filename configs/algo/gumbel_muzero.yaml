# @package _global_
# MuZero with Gumbel's search, which needs fewer simulations
defaults:
  - /recipe/learned
  - /search: gumbel
  - _self_

algo: gumbel_muzero
search: {noise: 1.0, c_scale: 0.1}
play: {name: gumbel, simulations: 16, considered: 8}

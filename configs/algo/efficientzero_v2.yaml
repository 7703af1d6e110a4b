# @package _global_
# EfficientZero with Gumbel's search, and the search's own values as targets for old steps
defaults:
  - gumbel_muzero
  - /recipe/efficient
  - _self_

algo: efficientzero_v2
model: {search_values: true}

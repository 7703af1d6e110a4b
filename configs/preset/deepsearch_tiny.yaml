# @package _global_
# DeepSearch on a tiny language model, in two minutes and with no download
defaults:
  - /recipe/tiny
  - _self_

algo: deepsearch
# The first block holds the answer, so trees fork at the root only. One guess in ten is right here, and forks before
# the answer, of which search keeps the right one, teach the model to guess.
search: {block: 22}
credit: {q_scale: 0.1, overlong_share: 0}
hard_set: {samples: 2, share: 0.5}
budget: {minutes: 0.75}

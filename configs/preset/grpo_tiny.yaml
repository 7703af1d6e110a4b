# @package _global_
# GRPO on a tiny language model, in about a minute and with no download
defaults:
  - /recipe/tiny
  - _self_

algo: grpo

# @package _global_
# TreeRL on a tiny language model, in about a minute and with no download
defaults:
  - /recipe/tiny
  - _self_

algo: treerl
search: {chains: 3, forks: 1}

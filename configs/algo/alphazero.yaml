# @package _global_
# Self-play with the real rules and a policy and value network
defaults:
  - /search: gumbel
  - /network: auto
  - _self_

algo: alphazero
play: {name: puct, simulations: 100, c1: 0.6, leaves: 1}

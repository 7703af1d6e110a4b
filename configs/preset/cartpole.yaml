# @package _global_
# CartPole in a minute, from few steps
defaults:
  - /algo: efficientzero_v2
  - _self_

env: gym:CartPole-v1
budget: {minutes: 1}
model: {discount: 0.995, reanalysis: 16}
selfplay: {games: 8, moves: 8}
learner: {samples_per_step: 64}

# @package _global_
# What all algorithms with a learned model share
defaults:
  - /network: auto
  - _self_

model: {learned: true, reanalysis: 4, priority: 0.5, entropy: 0.3}
selfplay: {games: 16, moves: 8}
replay: {steps: 200000, megabytes: 4096, recent_share: 1}
learner: {samples_per_step: 16, learning_rate: 0.002, value_weight: 1, average_share: 0.01}

# @package _global_
# Pendulum, with continuous actions, from 20,000 steps
defaults:
  - /algo: sampled_efficientzero
  - _self_

env: gym:Pendulum-v1
budget: {minutes: 10, steps: 20000}
model: {reanalysis: 16}
selfplay: {games: 8, moves: 8}
learner: {samples_per_step: 64}

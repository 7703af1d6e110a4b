# @package _global_
# MuJoCo's Hopper in 15 minutes, with each action held for 4 steps
defaults:
  - /algo: sampled_efficientzero
  - _self_

env: gym:Hopper-v5
env_args: {action_repeat: 4}  # in one step of 8 ms, an action changes less than the model errs
budget: {minutes: 15}
search: {considered: 16}
selfplay: {games: 32, moves: 4}
learner: {batch: 512, average_share: 0.04}
model:
  entropy: 0.6  # with less, it settles for standing still
  discount: 0.98
  unroll: 2
  consistency: 10
  resolution: 0.3
  off_policy_steps: 0
  search_values: false

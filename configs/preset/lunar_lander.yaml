# @package _global_
# Lunar Lander in 15 minutes
defaults:
  - /algo: efficientzero_v2
  - _self_

env: gym:LunarLander-v3
budget: {minutes: 15}
model: {entropy: 0.05, resolution: 0.5}  # a landing counts only once the engines rest, which a noisy policy seldom allows
learner: {average_share: 0.04}

# @package _global_
# 2048 without its rules; also `game_2048 algo=stochastic_muzero`
defaults:
  - /algo: stochastic_muzero
  - _self_

env: game_2048
budget: {minutes: 15}
search: {simulations: 4, considered: 4, noise: 0.3}
play: {simulations: 4, considered: 4}  # a model that learns one step at a time misleads a deeper search
selfplay: {games: 256, moves: 2, opening: 0}
replay: {steps: 60000}
learner: {batch: 1024, samples_per_step: 2, average_share: 0.02}
model: {unroll: 1, td_steps: 10, blunder: 0, reanalysis: 0, priority: 0, entropy: 0, resolution: 0.3}

# @package _global_
# 2048 in 10 minutes
defaults:
  - /algo: alphazero
  - override /network: mlp
  - _self_

env: game_2048
budget: {minutes: 10}
network: {width: 384}
search: {simulations: 4, considered: 4, noise: 0}  # the new tiles vary the games enough
selfplay: {games: 1024, opening: 0}
replay: {steps: 200000}
learner: {batch: 4096, samples_per_step: 1.5, learning_rate: 0.002, weight_decay: 0.02, td_lambda: 0.75}

# @package _global_
# Tic-tac-toe in 30 seconds
defaults:
  - /algo: alphazero
  - override /network: mlp
  - _self_

env: tic_tac_toe
budget: {minutes: 0.5}
network: {width: 64}
selfplay: {games: 512}
learner: {batch: 512, samples_per_step: 2}
replay: {steps: 200000}

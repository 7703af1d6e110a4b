# @package _global_
# Connect Four in 5 minutes
defaults:
  - /algo: alphazero
  - override /network: mlp
  - _self_

env: connect_four
budget: {minutes: 5}
search: {considered: 4}  # fewer candidates, searched deeper
selfplay: {games: 1024, moves: 2, opening: 1.0}
learner: {batch: 2048}

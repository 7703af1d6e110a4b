# @package _global_
# PUCT in a learned model, with reanalysis and prioritised replay
defaults:
  - /recipe/learned
  - /search: puct
  - _self_

algo: muzero
search: {simulations: 24, leaves: null, temperature: 1.0, unvisited: parent}
play: {name: puct, simulations: 24, c1: 1.25, leaves: 1, unvisited: parent}
model: {entropy: 0.15, resolution: 1.5}

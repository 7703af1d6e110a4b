# @package _global_
# An Atari game's 100,000 steps in minutes, meant for a GPU; env=atari:GAME chooses the game
defaults:
  - atari_cpu
  - _self_

# The extra work goes into search. A wider network with twice the samples played Pong worse.
search: {simulations: 32}
play: {simulations: 32}
model: {reanalysis: 30}

# @package _global_
# An Atari game's 100,000 steps on a laptop; env=atari:GAME chooses it
defaults:
  - /algo: efficientzero_v2
  - _self_

env: atari:Pong
env_args: {size: 64, grayscale: true}
budget: {steps: 100000}
network: {frequencies: 4, still_pixels: 0.01}
model:
  discount: 0.98
  reanalysis: 10
  resolution: 2.5  # small steps, so that many searches average out the noise in Q
  entropy: 0.06
  consistency: 4
  search_values: false
  augmentation: false  # this encoder generalises across places already, and shifts slowed it down
selfplay: {games: 8}
learner: {batch: 128, samples_per_step: 20, start_steps: 1000, weight_decay: 0.15, average_share: 0.06}
strength_share: 0.04

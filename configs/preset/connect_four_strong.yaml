# @package _global_
# Connect Four in an hour, with a larger network
defaults:
  - connect_four
  - _self_

budget: {minutes: 60}
network: {width: 384, blocks: 3}
selfplay: {games: 2048}
learner: {batch: 4096, learning_rate: 0.003}
replay: {steps: 4000000}
strength_share: 0.01

# @package _global_
# EfficientZero's published Atari 100k settings, for a GPU; env=atari:GAME chooses the game
defaults:
  - /algo: efficientzero
  - override /network: latent_resnet
  - _self_

env: atari:Pong
budget: {steps: 100000}
search: {simulations: 50, noise: 0.25, noise_alpha: 0.3, temperature: 1.0, bounds: tree, unvisited: parent, unvisited_penalty: 0.0, leaves: 1}
play: {simulations: 50, bounds: tree, unvisited: parent, unvisited_penalty: 0.0}
model:
  frames: 4
  discount: 0.988054  # 0.997 for each of 4 frames
  unroll: 5
  td_steps: 5
  off_policy_steps: 30000
  consistency: 2
  entropy: 0
  blunder: 0
  resolution: 0.1
  priority: 0.6
  priority_correction: 0.4
  reanalysis: 500  # a full buffer in 200 updates, which is the period of the paper's target network
selfplay: {games: 4, moves: 25, max_steps: 3000}
replay: {steps: 105000}
learner:
  optimiser: sgd
  learning_rate: 0.2
  weight_decay: 0.0001
  gradient_norm: 5
  warm_up_updates: 1000
  batch: 256
  start_steps: 2000
  samples_per_step: 261.225  # 100,000 updates in the other 98,000 steps
  schedule_steps: 100000
  final_updates: 20000
  value_weight: 0.25
  average_share: 0
strength_share: 0.01

# Gumbel self-play, which improves the policy with few simulations
name: gumbel
simulations: 16
considered: 8
noise: 0.7
rescale: range  # where returns have a known range, stretching each node's Q would turn the network's noise into confident targets
c_scale: 0.12

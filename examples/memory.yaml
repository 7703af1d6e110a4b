# Settings for examples/memory.py, from the root of a clone
env: examples/memory.py:Memory
budget: {minutes: 3}
search: {considered: 4, noise: 0.3}
play: {simulations: 300, c1: 1.25}
selfplay: {games: 256, opening: 0.2}
learner: {batch: 1024, td_lambda: 0.7}

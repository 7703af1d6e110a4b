# AlphaZero's own self-play
name: puct
simulations: 48
noise: 0.25
temperature: 0.5
leaves: 1  # the many parallel games fill the batch

"""Search over sampled sequences. `lightsearch.mcts` exports its names."""

"""Work on any device: where it goes, kernels over rows, CUDA graphs and transfers. Knows no search or game."""

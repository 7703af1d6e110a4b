"""Reading runs: reports, comparisons, and play in a browser."""

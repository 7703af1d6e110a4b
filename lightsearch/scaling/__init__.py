"""Work in more than one process: workers on Ray, learners under torchrun, and sweeps."""

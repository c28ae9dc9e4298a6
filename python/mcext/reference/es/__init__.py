"""Reference kernels of the evolution strategies."""

"""Reference kernels of policy search."""

"""Reference kernels of Monte-Carlo reinforcement learning."""

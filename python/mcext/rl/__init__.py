"""Monte-Carlo reinforcement learning: models, episodes, prediction, control and evaluation."""

"""The parts of `evaluate` and `compare`: targets, models, intervals and diagnostics."""

"""Drop-in replacements for other libraries: `cma`, `cmaes`, `optuna` and `hands_on_rl`."""

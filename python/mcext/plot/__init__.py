"""Pictures of results, drawn with Matplotlib (the `plot` extra)."""

"""Statistical checks too large for the test suite; run one with `python -m`."""

"""Speed comparisons with peers; `python -m benchmarks --help` tells how to run them."""

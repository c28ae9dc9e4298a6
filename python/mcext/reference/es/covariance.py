"""The twin of the `covariance` kernels: the strategy base and the full-covariance strategies."""

from mcext.reference.es.box import Setup as Setup
from mcext.reference.es.strategy import Strategy as Strategy

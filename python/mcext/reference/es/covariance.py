"""The twin of the `covariance` kernels: the strategy base and the full-covariance strategies."""

from mcext.reference.es.box import Setup as Setup
from mcext.reference.es.cma import Cma as Cma
from mcext.reference.es.dense_strategy import DenseStrategy as DenseStrategy
from mcext.reference.es.elite_cma import EliteCma as EliteCma
from mcext.reference.es.strategy import Strategy as Strategy
from mcext.reference.es.xnes import Xnes as Xnes

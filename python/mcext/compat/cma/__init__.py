"""pycma on mcext's strategies: `from mcext.compat import cma`."""

from mcext.compat.cma import ff, s
from mcext.compat.cma.evolution_strategy import CMAEvolutionStrategy
from mcext.compat.cma.logger import CMADataLogger, plot
from mcext.compat.cma.options import CMAOptions
from mcext.compat.cma.runs import fmin, fmin2

CMA = CMAEvolutionStrategy

__all__ = [
    "CMA",
    "CMADataLogger",
    "CMAEvolutionStrategy",
    "CMAOptions",
    "ff",
    "fmin",
    "fmin2",
    "plot",
    "s",
]

"""The twin of the `diagonal` kernels: the strategies for large problems."""

from mcext.reference.es.box import Setup as Setup
from mcext.reference.es.gaussian import redraw as redraw
from mcext.reference.es.genetic import Genetic as Genetic
from mcext.reference.es.lm_ma import LmMa as LmMa
from mcext.reference.es.natural import Natural as Natural
from mcext.reference.es.sep_cma import SepCma as SepCma
from mcext.reference.es.strategy import Strategy as Strategy

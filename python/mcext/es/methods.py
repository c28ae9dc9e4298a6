"""The strategy that each name for `method=` stands for."""

from collections.abc import Callable

import mcext
from mcext import _checks
from mcext.es.strategy import Strategy

METHODS = {
    "simple": "SimpleES",
    "ga": "GA",
    "elite-cma": "EliteCMA",
    "cma": "CMAES",
    "sep-cma": "SepCMAES",
    "lm-ma": "LMMAES",
    "nes": "NES",
    "pgpe": "PGPE",
    "snes": "SNES",
    "xnes": "XNES",
    "openai": "OpenAIES",
}


def strategy_class(method: str) -> Callable[..., Strategy]:
    """The class that `method` names, imported on first use."""
    found: Callable[..., Strategy] = getattr(
        mcext, METHODS[_checks.choice("method", method, METHODS)]
    )
    return found

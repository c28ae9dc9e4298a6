"""When one run ends: the strategy's own reasons, fitted to the scale of the problem."""

import math
from collections.abc import Collection

from mcext.es.driver.problem import UNLIMITED, Problem
from mcext.es.driver.record import Record
from mcext.es.strategy import Strategy
from mcext.es.tolerances import CONVERGED

_VALUE_TOLERANCES = ("tolfun", "tolfunhist")
_TOLX = 1e-11
_MAX_GROWTH = 1e15  # A step that was guessed may have to grow by far more than the usual 1e3.
_TARGET_SHARE = 1e-3  # Values have not settled while they differ by this share of the way left.


def converged(reasons: Collection[str]) -> bool:
    """Whether a run settled, at a point or on a plateau."""
    return not CONVERGED.isdisjoint(reasons) or "tolflatfitness" in reasons


class StopRule:
    """Absolute tolerances would end a search in small units at once, and call it converged."""

    def __init__(self, problem: Problem, record: Record) -> None:
        self._problem, self._record = problem, record
        self._defaults = [name for name in _VALUE_TOLERANCES if name not in problem.options]
        # Fixed steps can walk down a slope for ever.
        most = 10_000 + 1000 * problem.x0.size**2
        self.max_generations = UNLIMITED if problem.limits.has_budget else most

    def tolerances(self) -> dict[str, float]:
        """The tolerances that differ from a strategy's defaults."""
        problem = self._problem
        smallest = problem.sigma0[problem.lower < problem.upper].min()
        return {"tolx": _TOLX * min(1.0, smallest), "tolfacupx": _MAX_GROWTH}

    def reasons(self, strategy: Strategy) -> list[str]:
        """The reasons to end the run; empty while it should go on."""
        reasons = strategy.stop()
        if not reasons:
            return ["maxiter"] if strategy.generation >= self.max_generations else []
        if self._defaults and not reasons.keys().isdisjoint(self._defaults):
            reasons = self._at_scale(strategy)
        return list(reasons)

    def _at_scale(self, strategy: Strategy) -> dict[str, float]:
        record, target = self._record, self._problem.limits.target
        usual = {name: strategy.tolerances[name] for name in self._defaults}
        variation = record.highest - record.best_f
        scale = min(1.0, variation) if variation >= 0 else 1.0
        way_left = math.inf if target is None else abs(record.run_best.value - target)
        strategy.set_tolerances(
            **{name: min(scale * size, _TARGET_SHARE * way_left) for name, size in usual.items()}
        )
        reasons = strategy.stop()
        strategy.set_tolerances(**usual)
        return reasons

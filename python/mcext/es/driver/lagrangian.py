"""Turns values and constraints into one number a point, for a strategy to minimise."""

from typing import Any

import numpy as np

from mcext.es.bounds import Floats

_INFEASIBLE = 1e100
RATE = 0.2
K = 1.0
FAR = 1.0
SMOOTH = 0.2


def feasible_first(values: Floats, slacks: Floats) -> Floats:
    """Any feasible point beats any other, and those rank by their violation (Deb 2000).

    A point's number never changes, as strategies that keep survivors require.
    """
    violations = np.maximum(-slacks, 0).sum(axis=1)
    infeasible = (violations > 0) & ~np.isnan(values)
    return np.where(infeasible, _INFEASIBLE * (1 + 1e20 * np.minimum(violations, 1e150)), values)


class Lagrangian:
    def __init__(self) -> None:
        self._multipliers = self._penalties = np.empty(0)

    def __call__(self, values: Floats, slacks: Floats) -> Floats:
        return feasible_first(values, slacks)

    def state(self) -> dict[str, Any]:
        return {"multipliers": self._multipliers, "penalties": self._penalties}

    def restore(self, state: dict[str, Any]) -> None:
        self._multipliers, self._penalties = state["multipliers"], state["penalties"]

"""Times mcext beside its peers.

A topic is a module with a list `CASES`; its docstring is its title and method in the report.
Peers are imported inside a case's `measure`.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

OURS = "mcext"


@dataclass(frozen=True)
class Case:
    """One ratio: the best peer's cost over mcext's.

    `measure` returns a cost in `unit` for "mcext" and for each peer by name. With no peers,
    `target` is the cost to stay under. A case with no target is shown for information.
    """

    name: str
    unit: str
    target: float | None
    measure: Callable[[], Mapping[str, float]]


@dataclass(frozen=True)
class Result:
    case: Case
    costs: Mapping[str, float]

    @property
    def peers(self) -> list[str]:
        """The fastest first."""
        return sorted(self.costs.keys() - {OURS}, key=self.costs.__getitem__)

    @property
    def ratio(self) -> float | None:
        return self.costs[self.peers[0]] / self.costs[OURS] if self.peers else None

    @property
    def falls_short(self) -> bool:
        if self.case.target is None:
            return False
        if self.ratio is None:
            return self.costs[OURS] > self.case.target
        return self.ratio < self.case.target


def best_time(run: Callable[[], object], budget: float = 0.3, repeats: int = 2) -> float:
    """The seconds of the fastest call, of at least `repeats` and as many as fit in `budget`."""
    best, calls = math.inf, 0
    deadline = time.perf_counter() + budget
    while calls < repeats or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - start)
        calls += 1
    return best


def figure(number: float) -> str:
    """Three significant digits, or all of those before the point."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"

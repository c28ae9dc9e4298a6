"""Evaluations that SNES and sep-CMA-ES need in 20 dimensions, beside the published figures."""

from collections.abc import Callable
from dataclasses import dataclass

import ioh
import numpy as np

import mcext

N = 20


def bbob(function, run):
    """COCO's setting: (objective, x0, sigma0, target)."""
    problem = ioh.get_problem(function, run + 1, N)
    x0 = np.random.default_rng(run).uniform(-4, 4, N)
    return problem, x0, 2.0, problem.optimum.y + 1e-7


def sphere(run):
    return bbob(1, run)


def ellipsoid(run):
    return bbob(2, run)


def plain_ellipsoid(run):
    """The setting of Ros and Hansen 2008."""
    return lambda x: x**2 @ np.logspace(0, 6, N), np.ones(N), 1.0, 1e-9


@dataclass(frozen=True)
class Check:
    strategy: str
    problem: Callable
    published: int

    def __str__(self):
        return f"{self.strategy} on {self.problem.__name__}"


CHECKS = [
    Check("SNES", sphere, 3_695),
    Check("SNES", ellipsoid, 5_388),
    Check("SepCMAES", plain_ellipsoid, 5_400),
]


def evaluations(check, run):
    objective, x0, sigma0, target = check.problem(run)
    strategy = getattr(mcext, check.strategy)(x0, sigma0, rng=run)
    while strategy.best_f > target:
        if strategy.stop():
            return np.inf
        points = strategy.ask()
        strategy.tell(points, objective(points))
    return strategy.evaluations


def median_evaluations(check, runs):
    return np.median([evaluations(check, run) for run in range(runs)])


if __name__ == "__main__":
    for check in CHECKS:
        median = median_evaluations(check, runs=31)
        print(f"{check}: {median:,.0f} against {check.published:,}, {median / check.published:.2f}")

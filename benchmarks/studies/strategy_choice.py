"""The table behind "Which strategy" in docs/strategies.md: one run each, from three seeds.

A cell is the median number of evaluations, in thousands, until the true value at the mean falls to
a millionth of that at the start; or else, in brackets, the share of it left when the run ended.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

import mcext
from mcext.es.methods import METHODS

BUDGET, TARGET, SEEDS = 150_000, 1e-6, 3
FIXED_NOISE = ("SimpleES", "GA", "OpenAIES")
TOO_SLOW_WHEN_LARGE = ("EliteCMA", "XNES")


@cache
def rotation(n):
    return np.linalg.qr(np.random.default_rng(0).normal(size=(n, n))).Q


def sphere(x):
    return (x**2).sum(axis=-1)


def scaled(x):
    return x**2 @ np.logspace(0, 6, x.shape[-1])


def rotated(x):
    return scaled(x @ rotation(x.shape[-1]))


def ridge(x):
    """Shallow along the diagonal, and 1,000 times as curved in every other direction."""
    along = x.mean(axis=-1, keepdims=True)
    return 1e3 * sphere(x - along) + x.shape[-1] * sphere(along)


def rosenbrock(x):
    return sphere(10 * (x[..., 1:] - x[..., :-1] ** 2)) + sphere(1 - x[..., :-1])


def rastrigin(x):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=-1)


class Problem(NamedTuple):
    title: str
    function: Callable
    n: int
    start: float = 3.0
    popsize: int | None = None
    noise: float = 0.0


PROBLEMS = [
    Problem("Scaled", scaled, 20),
    Problem("Rotated", rotated, 20),
    Problem("Valley", rosenbrock, 20, start=0.0),
    Problem("Many optima", rastrigin, 10, popsize=400),
    Problem("Scaled", scaled, 200),
    Problem("Ridge", ridge, 200),
    Problem("Noisy", sphere, 200, popsize=100, noise=10.0),
]


def run(name, problem, seed):
    """The share of the first value that is left, if it is above the target, and the evaluations."""
    options = {"popsize": problem.popsize, "rng": seed}
    if name in FIXED_NOISE:
        options["sigma_decay"] = 1e-4 ** ((problem.popsize or 100) / BUDGET)
    strategy = getattr(mcext, name)(np.full(problem.n, problem.start), 1.0, **options)
    first, noise = problem.function(strategy.mean), np.random.default_rng(seed)
    while strategy.evaluations < BUDGET and not strategy.stop():
        for _ in range(5):
            points = strategy.ask()
            errors = problem.noise * noise.normal(size=len(points))
            strategy.tell(points, problem.function(points) + errors)
        if problem.function(strategy.mean) <= TARGET * first:
            return 0.0, strategy.evaluations
    return problem.function(strategy.mean) / first, strategy.evaluations


def cell(name, problem):
    if problem.n > 20 and name in TOO_SLOW_WHEN_LARGE:
        return ""
    left, evaluations = sorted(run(name, problem, seed) for seed in range(SEEDS))[SEEDS // 2]
    return f"({left:.0e})".replace("e-0", "e-") if left else f"{evaluations / 1000:.3g}"


if __name__ == "__main__":
    print("| |", " | ".join(f"{problem.title}, {problem.n}" for problem in PROBLEMS), "|")
    print("|---" * (len(PROBLEMS) + 1) + "|")
    for name in (kind.__name__ for kind in METHODS.values()):
        print(f"| `{name}` |", " | ".join(cell(name, p) for p in PROBLEMS), "|", flush=True)

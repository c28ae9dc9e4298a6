"""Objectives that defeat gradients or models, each drawn from a random generator."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Objective = Callable[[Floats], float]

DIMENSION = 8


@dataclass
class Task:
    """`error` is the true excess over the optimum, which `fun` may hide in noise or failures."""

    fun: Objective
    error: Objective
    x0: Floats
    arguments: dict[str, Any] = field(default_factory=lambda: {"sigma0": 2.0})


class Valley:
    """A rotated ellipsoid with a random centre."""

    def __init__(self, rng: np.random.Generator, condition: float = 1e3) -> None:
        rotation = np.linalg.qr(rng.normal(size=(DIMENSION, DIMENSION)))[0]
        self.axes = np.geomspace(1, math.sqrt(condition), DIMENSION)[:, None] * rotation
        self.centre, self.x0 = rng.uniform(-3, 3, (2, DIMENSION))

    def coordinates(self, x: Floats) -> Floats:
        return self.axes @ (x - self.centre)

    def __call__(self, x: Floats) -> float:
        z = self.coordinates(x)
        return float(z @ z)


def additive_noise(rng: np.random.Generator) -> Task:
    valley = Valley(rng, 10)
    return Task(lambda x: valley(x) + 0.1 * rng.normal(), valley, valley.x0)


def multiplicative_noise(rng: np.random.Generator) -> Task:
    valley = Valley(rng)
    return Task(lambda x: valley(x) * math.exp(0.3 * rng.normal()), valley, valley.x0)


def rare_outliers(rng: np.random.Generator) -> Task:
    valley = Valley(rng)
    return Task(lambda x: valley(x) + 1e4 * (rng.random() < 0.05), valley, valley.x0)


def jumps(rng: np.random.Generator) -> Task:
    valley = Valley(rng)

    def fun(x: Floats) -> float:
        return valley(x) * (1 + int(3 * valley.coordinates(x).sum() + 1.5) % 3 / 2)

    return Task(fun, fun, valley.x0)


def cliff_at_the_optimum(rng: np.random.Generator) -> Task:
    valley = Valley(rng)

    def fun(x: Floats) -> float:
        return valley(x) + 100.0 * np.count_nonzero(valley.coordinates(x)[:2] > 0)

    return Task(fun, fun, valley.x0)


def kinks(rng: np.random.Generator) -> Task:
    valley = Valley(rng)

    def fun(x: Floats) -> float:
        return float(abs(valley.coordinates(x)).max())

    return Task(fun, fun, valley.x0)


def terraces(rng: np.random.Generator) -> Task:
    valley = Valley(rng)

    def fun(x: Floats) -> float:
        return float((np.round(2 * valley.coordinates(x)) ** 2).sum())

    return Task(fun, fun, valley.x0)


def flat_outskirts(rng: np.random.Generator) -> Task:
    valley = Valley(rng, 10)

    def fun(x: Floats) -> float:
        return min(valley(x), 60.0)

    return Task(fun, fun, valley.x0)


def single_precision(rng: np.random.Generator) -> Task:
    valley = Valley(rng)
    return Task(lambda x: float(np.float32(valley(x.astype(np.float32)))), valley, valley.x0)


def active_bounds(rng: np.random.Generator) -> Task:
    """Half the coordinates of the optimum are on a bound, with the slope pressing against it."""
    valley = Valley(rng)
    pressure = 30.0 * (np.arange(DIMENSION) % 2)
    lower = np.where(pressure > 0, valley.centre, -5)

    def fun(x: Floats) -> float:
        return valley(x) + float(pressure @ (x - valley.centre))

    bounds = [(low, 5) for low in lower]
    return Task(fun, fun, rng.uniform(lower, 5), {"sigma0": 2.0, "bounds": bounds})


def active_constraint(rng: np.random.Generator) -> Task:
    valley = Valley(rng)

    def slack(x: Floats) -> float:
        return float(valley.coordinates(x)[0] - 1)

    def error(x: Floats) -> float:
        return valley(x) - 1 if slack(x) >= 0 else math.inf

    arguments = {"sigma0": 2.0, "constraints": {"type": "ineq", "fun": slack}}
    return Task(valley, error, valley.x0, arguments)


def with_integers(rng: np.random.Generator, count: int) -> Task:
    valley, integer = Valley(rng, 100), np.arange(DIMENSION) < count
    for point in (valley.centre, valley.x0):
        point[integer] = np.round(3 * point[integer])
    return Task(
        valley, valley, valley.x0, {"sigma0": 4, "bounds": (-20, 20), "integrality": integer}
    )


def undefined_beyond_the_optimum(rng: np.random.Generator) -> Task:
    valley = Valley(rng)
    side = np.sign(valley.coordinates(valley.x0)[0])

    def fun(x: Floats) -> float:
        margin = side * valley.coordinates(x)[0]
        return valley(x) + margin if margin >= 0 else math.nan

    return Task(fun, fun, valley.x0)


def random_failures(rng: np.random.Generator) -> Task:
    valley = Valley(rng)
    return Task(lambda x: math.nan if rng.random() < 0.2 else valley(x), valley, valley.x0)


AWKWARD: dict[str, Callable[[np.random.Generator], Task]] = {
    "additive noise": additive_noise,
    "multiplicative noise": multiplicative_noise,
    "rare outliers": rare_outliers,
    "jumps": jumps,
    "cliff at the optimum": cliff_at_the_optimum,
    "kinks": kinks,
    "terraces": terraces,
    "flat outskirts": flat_outskirts,
    "single precision": single_precision,
    "active bounds": active_bounds,
    "active constraint": active_constraint,
    "half integer": lambda rng: with_integers(rng, DIMENSION // 2),
    "all integer": lambda rng: with_integers(rng, DIMENSION),
    "NaN beyond the optimum": undefined_beyond_the_optimum,
    "NaN at random": random_failures,
}

"""Runs of one optimiser on the 24 BBOB functions, recorded as evaluations to each target."""

import contextlib
from collections.abc import Callable
from functools import partial

import ioh
import numpy as np
from numpy.typing import NDArray

FUNCTIONS = range(1, 25)
TARGETS = np.logspace(2, -8, 51)
SIGMA0 = 2.0
BOX = (-5.0, 5.0)


class FinishedError(Exception):
    """The last target is reached or the budget spent."""


class Trial:
    """One BBOB problem, which notes when each target is first reached and ends the run."""

    def __init__(self, function: int, instance: int, dimension: int, budget: int) -> None:
        self.problem = ioh.get_problem(function, instance, dimension)
        self.optimum = self.problem.optimum.y
        self.dimension = dimension
        self.budget = budget
        self.rng = np.random.default_rng([function, instance, dimension])
        self.evaluations = 0
        self.hits: list[int] = []
        self.pending = TARGETS[::-1].tolist()

    def start(self) -> NDArray[np.float64]:
        return self.rng.uniform(-4, 4, self.dimension)

    def __call__(self, x: NDArray[np.float64]) -> float:
        value: float = self.problem(x)
        self.evaluations += 1
        while self.pending and value - self.optimum <= self.pending[-1]:
            self.pending.pop()
            self.hits.append(self.evaluations)
        if not self.pending or self.evaluations == self.budget:
            raise FinishedError
        return value

    def runtimes(self) -> NDArray[np.float64]:
        return np.array(self.hits + [np.inf] * len(self.pending))


def run_mcext(trial: Trial, method: str, box: tuple[float, float] | None = BOX) -> None:
    import mcext

    mcext.minimize(
        trial,
        trial.start(),
        SIGMA0,
        method=method,
        bounds=box,
        max_evals=trial.budget,
        rng=trial.rng,
        progress=False,
    )


def pycma_options(trial: Trial) -> dict[str, int]:
    return {"verbose": -9, "seed": int(trial.rng.integers(1, 2**31))}


def run_pycma_bipop(trial: Trial) -> None:
    import cma

    cma.fmin2(trial, trial.start, SIGMA0, pycma_options(trial), restarts=20, bipop=True)


def run_pycma_lq(trial: Trial) -> None:
    import cma

    cma.fmin_lq_surr2(trial, trial.start, SIGMA0, pycma_options(trial), restarts=20)


SOLVERS: dict[str, Callable[[Trial], None]] = {
    "auto": partial(run_mcext, method="auto"),
    "auto-unbounded": partial(run_mcext, method="auto", box=None),
    "cma": partial(run_mcext, method="cma"),
    "pycma-bipop": run_pycma_bipop,
    "pycma-lq": run_pycma_lq,
}


def run_trial(solver: str, function: int, instance: int, dimension: int, budget: int) -> Trial:
    trial = Trial(function, instance, dimension, budget)
    with contextlib.suppress(FinishedError):
        SOLVERS[solver](trial)
    return trial

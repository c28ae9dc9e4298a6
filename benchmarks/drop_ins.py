"""Drop-ins.

One script runs on the library and on its drop-in: a Python ellipsoid, called for each point, whose
own time is in both figures. `fmin2` runs silently, with no log.
"""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import OURS, Case, best_time

GENERATIONS = 100


def pycma_loop(cma, n, objective):
    es = cma.CMAEvolutionStrategy(n * [3.0], 1.0, {"verbose": -9, "seed": 1})
    while not es.stop() and es.countiter < GENERATIONS:
        points = es.ask()
        es.tell(points, [objective(x) for x in points])
    return es.countevals


def pycma_fmin2(cma, n, objective):
    options = {"verbose": -9, "seed": 1, "maxiter": GENERATIONS}
    return cma.fmin2(objective, n * [3.0], 1.0, options)[1].countevals


def cmaes_loop(cmaes, n, objective):
    optimizer = cmaes.CMA(mean=np.full(n, 3.0), sigma=1.0, seed=1)
    while optimizer.generation < GENERATIONS and not optimizer.should_stop():
        solutions = []
        for _ in range(optimizer.population_size):
            x = optimizer.ask()
            solutions.append((x, objective(x)))
        optimizer.tell(solutions)
    return optimizer.generation * optimizer.population_size


def measure(library, script, n):
    weights = np.geomspace(1, 1e6, n)

    def microseconds(module):
        run = partial(script, import_module(module), n, lambda x: weights.dot(x * x))
        return 1e6 * best_time(run) / run()

    return {OURS: microseconds(f"mcext.compat.{library}"), library: microseconds(library)}


CASES = [
    Case(
        f"{name} drop-in, n = {n}", "µs an evaluation", target, partial(measure, library, script, n)
    )
    for name, library, script, target in [
        ("pycma ask and tell", "cma", pycma_loop, 15),
        ("pycma `fmin2`", "cma", pycma_fmin2, 15),
        ("cmaes `CMA`", "cmaes", cmaes_loop, 8),
    ]
    for n in (10, 40, 100)
]
